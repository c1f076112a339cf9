"""JSON data with NumPy arrays at any depth, as a .npz file that `numpy.load` opens.

The member `model.json` holds the data. Each array is a member `PATH.npy`, and {"$array": PATH}
stands in its place. Nothing is compressed or pickled, and the same data give the same bytes.

Reading trusts nothing: the arrays that it makes are together no larger than the file.
"""

import io
import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from gpserve.errors import InvalidError

_TEXT, _ARRAY = "model.json", "$array"
_DTYPES = {"f": "<f8", "i": "<i8", "u": "<i8"}  # by kind
# NumPy's own reader evaluates the header, and allocates whatever size that declares.
_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '(<f8|<i8)', 'fortran_order': False, "
    rb"'shape': \(([\d, ]{0,200})\), \} *\n",
    re.DOTALL,
)
_MOST_EMPTY_ROWS = 2**14  # a shape of (n, 0) takes no bytes, but a loop over it takes n steps
_BAD_ZIP = (zipfile.BadZipFile, EOFError, RuntimeError)
_BAD_CONTENT = (ValueError, LookupError, TypeError, ArithmeticError)


@contextmanager
def reporting_damage() -> Iterator[None]:
    """Turn whatever a malformed model raises into an `InvalidError`."""
    try:
        yield
    except (*_BAD_ZIP, *_BAD_CONTENT) as error:
        raise InvalidError("The stored model is damaged, or is not a gpserve model.") from error


def write(data: object) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as file:

        def without_arrays(value: object, *path: object) -> object:
            if isinstance(value, dict):
                return {key: without_arrays(each, *path, key) for key, each in value.items()}
            if isinstance(value, list | tuple):
                return [without_arrays(each, *path, k) for k, each in enumerate(value)]
            if not isinstance(value, np.ndarray):
                return value
            name = "/".join(map(str, path))
            array = value.astype(_DTYPES[value.dtype.kind], order="C", casting="safe", copy=False)
            with file.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.save(member, array, allow_pickle=False)
            return {_ARRAY: name}

        text = orjson.dumps(without_arrays(data), option=orjson.OPT_SERIALIZE_NUMPY)
        file.writestr(zipfile.ZipInfo(_TEXT), text)  # a bare ZipInfo has no time stamp
    return out.getvalue()


class Reader:
    """Reads only the arrays that are asked for. Use it within `reporting_damage`."""

    def __init__(self, content: bytes) -> None:
        self._file = zipfile.ZipFile(io.BytesIO(content))
        members = self._file.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("a member is compressed")
        if sum(member.compress_size for member in members) > len(content):
            raise ValueError("members overlap")
        self._unread = {member.filename: member for member in members}
        self.text = self._take(_TEXT)

    def with_arrays(self, value: Any) -> Any:
        """A part of the parsed `text`, with its arrays in place. They are read-only."""
        if isinstance(value, list):
            return [self.with_arrays(each) for each in value]
        if not isinstance(value, dict):
            return value
        if _ARRAY in value:
            return _read_array(self._take(f"{value[_ARRAY]}.npy"))
        return {key: self.with_arrays(each) for key, each in value.items()}

    def _take(self, name: str) -> bytes:
        """A member is read once, or many references to it could fill the memory."""
        return self._file.read(self._unread.pop(name))


def _read_array(content: bytes) -> NDArray[Any]:
    if not (header := _HEADER.match(content)):
        raise ValueError("not an array of float64 or int64")
    shape = [int(size) for size in header[2].split(b",") if size.strip()]
    if math.prod(filter(None, shape)) > max(len(content), _MOST_EMPTY_ROWS):
        raise ValueError("the shape is larger than the data")
    return np.frombuffer(content, header[1].decode(), offset=header.end()).reshape(shape)
