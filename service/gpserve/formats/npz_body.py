"""A body as a .npz file, which `numpy.savez` writes and `numpy.load` reads. Never a pickle.

Each field of the JSON body is a member, and what is nested has a path: `outputs/stress/mean`.
"""

import io
import math
import re
import sys
import zipfile
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve.formats import zipped
from gpserve.schemas.base import Arrays
from gpserve.schemas.rows import Matrix
from gpserve.schemas.surrogates import Definition
from gpserve.storage.npz import read_array

if TYPE_CHECKING:
    from gpserve.settings import Limits

MEDIA_TYPE = "application/x-npz"

_FIRST_MEMBER = re.compile(re.escape(zipped.SIGNATURE) + rb".{26}[^\0]{1,1000}?\.npy", re.DOTALL)


def looks_like_one(content: bytes) -> bool:
    """Not a workbook, which is a zip file too. A bare .npy does, so that `read` can explain."""
    return bool(_FIRST_MEMBER.match(content)) or content.startswith(np.lib.format.MAGIC_PREFIX)


def write(data: Mapping[str, Any]) -> bytes:
    """From arrays, numbers, texts, lists of these, and dicts of all. None is left out."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as file:
        for path, value in _members(data):
            if (array := np.asarray(value)).dtype.hasobject:
                raise InvalidError(f"{path} is {value!r:.200}. It must be numbers, or texts.")
            member = zipfile.ZipInfo()
            member.filename = f"{path}.npy"  # on Windows, `numpy.savez` turns \sigma into /sigma
            with file.open(member, "w", force_zip64=True) as opened:
                np.save(opened, array, allow_pickle=False)
    return out.getvalue()


def _members(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, Mapping):
            yield from _members(value, f"{prefix}{key}/")
        elif value is not None:
            yield prefix + key, value


def point_members(x: Matrix, definition: Definition) -> Matrix | dict[str, NDArray[Any]]:
    """Points (n, inputs) as a body holds them: by name if any has levels, with their texts."""
    if not any(each.levels for each in definition.inputs):
        return x
    return {
        each.name: np.array(each.levels)[column.astype(np.intp)] if each.levels else column
        for each, column in zip(definition.inputs, x.T, strict=True)
    }


def read(content: bytes, limits: "Limits", row_fields: Collection[str]) -> dict[str, Any]:
    """The fields of a request: `Arrays` for those that hold rows, and the others as JSON has them.

    Nothing is made that is larger than the limits on a JSON body allow.
    """
    if not content.startswith(zipped.SIGNATURE):
        raise InvalidError("The body is not a .npz file. Write one with numpy.savez(file, x=x).")
    members = zipped.unpack(content, ".npz file", limits, "max_body_bytes")
    arrays = {name.removesuffix(".npy"): _array(name, each) for name, each in members.items()}
    values = sum(math.prod(filter(None, each.shape)) for each in arrays.values())
    limits.enforce("max_request_values", values, "values in the body", "Split the request")

    fields: dict[str, Any] = {}
    by_name: dict[str, dict[str, NDArray[Any]]] = {}
    for path, array in arrays.items():
        field, slash, name = path.partition("/")
        if field not in row_fields:
            if array.ndim > 1:
                raise InvalidError(
                    f"The member {path[:200]!r} has the shape {array.shape}. Only "
                    f"{' and '.join(row_fields)} can hold rows, as in numpy.savez(file, x=x)."
                )
            fields[path] = array.tolist()
        elif not (array.ndim and len(array)):
            raise InvalidError(f"The member {path[:200]!r} needs at least one row.")
        elif not slash:
            fields[field] = Arrays(array)
        elif field in arrays:
            raise InvalidError(f"Give {field} as one array or as one for each name, and not both.")
        else:
            by_name.setdefault(field, {})[name] = array
    return fields | {field: Arrays(columns) for field, columns in by_name.items()}


def _array(name: str, content: bytes) -> NDArray[Any]:
    try:
        array = read_array(content)
        if array.dtype.kind == "U":
            codes = array.ravel().view(f"{array.dtype.str[0]}u4")
            if ((codes > sys.maxunicode) | ((codes >= 0xD800) & (codes <= 0xDFFF))).any():
                raise ValueError("its text is not valid Unicode")
    except ValueError as error:
        raise InvalidError(f"The member {name[:200]!r} cannot be read: {error}.") from error
    return array
