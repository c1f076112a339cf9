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
    rb"\x93NUMPY\x01\x00..\{'descr': (.{1,2000}?), 'fortran_order': (True|False), "
    rb"'shape': \(([\d, ]{0,200})\),? ?\} *\n",
    re.DOTALL,
)
_PLAIN_DTYPE = re.compile(rb"'([<>|](?:f[248]|[iu][1248]|b1|U[1-9]\d{0,6}))'")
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
            array = read_array(self._take(f"{value[_ARRAY]}.npy"))
            if array.dtype.str not in _DTYPES.values() or not array.flags.c_contiguous:
                raise ValueError("not an array of float64 or int64")
            return array
        return {key: self.with_arrays(each) for key, each in value.items()}

    def _take(self, name: str) -> bytes:
        """A member is read once, or many references to it could fill the memory."""
        return self._file.read(self._unread.pop(name))


def read_array(content: bytes) -> NDArray[Any]:
    """A read-only view of a .npy file of numbers or text. Any other raises a ValueError."""
    if not (header := _HEADER.match(content)):
        raise ValueError("it is not an array as numpy.save writes one")
    if not (plain := _PLAIN_DTYPE.fullmatch(header[1])):
        raise ValueError(
            f"its dtype is {header[1][:60].decode(errors='replace')}. Give floats, integers or "
            "text, as .astype(float) or .astype(str) do; objects are pickles, which are never read"
        )
    dtype = np.dtype(plain[1].decode())
    shape = tuple(int(size) for size in header[3].split(b",") if size.strip())
    if math.prod(shape) * dtype.itemsize != len(content) - header.end() or (
        math.prod(filter(None, shape)) > max(len(content), _MOST_EMPTY_ROWS)
    ):
        raise ValueError(f"its shape {shape} does not match its data")
    flat = np.frombuffer(content, dtype, offset=header.end())
    return flat.reshape(shape, order="F" if header[2] == b"True" else "C")
