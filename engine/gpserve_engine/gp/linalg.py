"""The long LAPACK calls of a served model, made so that other threads run meanwhile.

SciPy's Python wrappers hold the interpreter lock, which would stop a whole server for as long as
a large factor takes. ctypes releases it, and SciPy publishes the routines' addresses for Cython.
Where those are not what is assumed here, the wrappers give the same results.
"""

import ctypes
import re
import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import blas, cython_blas, cython_lapack, lapack

from gpserve_engine.arrays import Floats, blocks
from gpserve_engine.threads import blas_threads, in_threads, thread_count

BRIEF_OPERATIONS = 2_000_000  # below this, the call is over sooner than ctypes could set it up
TILE = 384  # rows and columns; enough for a matrix product to run at full speed

# SciPy is built with integers of 32 bits or of 64. On a little-endian machine, a pointer to a small
# one of 64 bits serves for both.
_Integer = ctypes.c_int64
_ONE, _MINUS_ONE = (ctypes.byref(ctypes.c_double(each)) for each in (1, -1))
_C_TYPES = {"c": "char", "i": r"\w*int(?:32|64)?(?:_t)?", "d": r"(?:double|\w+_d)"}


@cache
def _routine(module: ModuleType, name: str, arguments: str) -> Callable[..., None] | None:
    """The routine, if it takes pointers to these `_C_TYPES`."""
    try:
        found = LowLevelCallable.from_cython(module, name)
    except ValueError:
        return None
    expected = ", ".join(rf"{_C_TYPES[each]} \*" for each in arguments)
    if sys.byteorder != "little" or not re.fullmatch(rf"void \({expected}\)", found.signature):
        return None
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_pointer = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))
    return ctypes.CFUNCTYPE(None)(get_pointer(found.function, found.signature.encode()))


def _dtrsm() -> Callable[..., None] | None:
    return _routine(cython_blas, "dtrsm", "cccciiddidi")


def _dgemm() -> Callable[..., None] | None:
    return _routine(cython_blas, "dgemm", "cciiiddididdi")


def _size(count: int) -> object:
    return ctypes.byref(_Integer(count))


def _require_square(matrix: Floats, size: int) -> None:
    """Nothing else guards the memory."""
    if matrix.shape != (size, size):
        raise ValueError(f"The matrix has the shape {matrix.shape}, and not {(size, size)}.")


def cholesky(matrix: Floats) -> Floats | None:
    """The lower factor, or None if there is none. Overwrites a matrix in Fortran order."""
    lower: Floats
    is_brief = matrix.size * len(matrix) < 10 * BRIEF_OPERATIONS
    if is_brief or not (dpotrf := _routine(cython_lapack, "dpotrf", "cidii")):
        lower, status = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
        return None if status else lower
    _require_square(matrix, len(matrix))
    lower = np.asfortranarray(matrix, dtype=np.float64)
    count, failed = len(lower), _Integer()
    # A server holds BLAS to one thread, so there the tiles of a large matrix go to our own.
    is_tiled = count > 4 * TILE and thread_count() > blas_threads() and _dtrsm() and _dgemm()
    width = TILE if is_tiled else count
    for start in range(0, count, width):
        size = _size(min(width, count - start))
        dpotrf(b"L", size, lower[start:, start:].ctypes, _size(count), ctypes.byref(failed))
        if failed.value:
            return None
        if start + width < count:
            _eliminate(lower, start)
    for columns in blocks(count, count, at_least=64):
        lower[: columns.start, columns] = 0
        lower[columns, columns] = np.tril(lower[columns, columns])
    return lower


def _eliminate(matrix: Floats, start: int) -> None:
    """One step of the right-looking factorisation, whose diagonal tile has just been factorised."""
    dtrsm, dgemm, count = _dtrsm(), _dgemm(), len(matrix)
    assert dtrsm
    assert dgemm
    lead, tile, panel = _size(count), _size(TILE), matrix[:, start:]

    def solve(row: int) -> None:
        rows, diagonal, own = (
            _size(min(TILE, count - row)),
            panel[start:].ctypes,
            panel[row:].ctypes,
        )
        dtrsm(b"R", b"L", b"T", b"N", rows, tile, _ONE, diagonal, lead, own, lead)

    def update(column: int) -> None:
        m, n = _size(count - column), _size(min(TILE, count - column))
        below, own = panel[column:].ctypes, matrix[column:, column:].ctypes
        dgemm(b"N", b"T", m, n, tile, _MINUS_ONE, below, lead, below, lead, _ONE, own, lead)

    for step in (solve, update):
        in_threads(step, range(start + TILE, count, TILE))


def solve_rows(lower: Floats, rows: Floats) -> Floats:
    """B L^-T for L (n, n) and B (m, n). Overwrites a B in Fortran order.

    For small n, OpenBLAS is a third quicker at this than at the transpose, L^-1 B'.
    """
    solved: Floats
    if len(rows) == 1:
        return _solve_row(lower, rows[0])[None]
    is_brief = lower.size * len(rows) < BRIEF_OPERATIONS
    if is_brief or not (dtrsm := _dtrsm()):
        solved = blas.dtrsm(1.0, lower, rows, side=1, lower=True, trans_a=True, overwrite_b=True)
        return solved
    _require_square(lower, rows.shape[1])
    lower, solved = (np.asfortranarray(each, dtype=np.float64) for each in (lower, rows))
    m, n = map(_size, solved.shape)
    dtrsm(b"R", b"L", b"T", b"N", m, n, _ONE, lower.ctypes, n, solved.ctypes, m)
    return solved


def _solve_row(lower: Floats, row: Floats) -> Floats:
    """dtrsm would first copy all of L into its own layout, which takes several times as long."""
    solved: Floats
    if lower.size < BRIEF_OPERATIONS or not (dtrsv := _routine(cython_blas, "dtrsv", "cccididi")):
        solved = blas.dtrsv(lower, row, lower=True, overwrite_x=True)
        return solved
    _require_square(lower, len(row))
    lower, solved = (np.asfortranarray(each, dtype=np.float64) for each in (lower, row))
    n = _size(len(row))
    dtrsv(b"L", b"N", b"N", n, lower.ctypes, n, solved.ctypes, _size(1))
    return solved


def mirrored(matrix: Floats) -> Floats:
    """The same matrix, with its upper triangle copied over its lower."""
    for rows in blocks(len(matrix), len(matrix), at_least=64):
        matrix[rows.stop :, rows] = matrix[rows, rows.stop :].T
        corner = np.triu(matrix[rows, rows], 1)
        matrix[rows, rows] = corner + corner.T + np.diag(matrix[rows, rows].diagonal())
    return matrix
