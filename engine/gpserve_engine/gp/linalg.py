"""The two long LAPACK calls of a served model, made so that other threads run meanwhile.

SciPy's Python wrappers hold the interpreter lock, which would stop a whole server for as long as
a large factor takes. ctypes releases it, and SciPy publishes the routines' addresses for Cython.
"""

import ctypes
from collections.abc import Callable
from types import ModuleType

import numpy as np
from scipy.linalg import blas, cython_blas, cython_lapack, lapack

from gpserve_engine.arrays import Floats

BRIEF_OPERATIONS = 2_000_000  # below this, the call is over sooner than ctypes could set it up


def _routine(module: ModuleType, name: str) -> Callable[..., None]:
    capsule = module.__pyx_capi__[name]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return ctypes.CFUNCTYPE(None)(address)


_DPOTRF = _routine(cython_lapack, "dpotrf")
_DTRSM = _routine(cython_blas, "dtrsm")


def cholesky(matrix: Floats) -> Floats | None:
    """The lower factor, or None if there is none. Overwrites a matrix in Fortran order."""
    lower: Floats
    if matrix.size * len(matrix) < 10 * BRIEF_OPERATIONS:
        lower, status = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
        return None if status else lower
    lower = np.asfortranarray(matrix, dtype=np.float64)
    size, failed = ctypes.byref(ctypes.c_int(len(lower))), ctypes.c_int()
    _DPOTRF(b"L", size, lower.ctypes, size, ctypes.byref(failed))
    for column in range(1, len(lower)):
        lower[:column, column] = 0
    return None if failed.value else lower


def solve_rows(lower: Floats, rows: Floats) -> Floats:
    """B L^-T for L (n, n) and B (m, n). Overwrites a B in Fortran order.

    For small n, OpenBLAS is a third quicker at this than at the transpose, L^-1 B'.
    """
    solved: Floats
    if lower.size * len(rows) < BRIEF_OPERATIONS:
        solved = blas.dtrsm(1.0, lower, rows, side=1, lower=True, trans_a=True, overwrite_b=True)
        return solved
    assert lower.shape == (rows.shape[1], rows.shape[1])  # nothing else guards the memory
    lower, solved = (np.asfortranarray(each, dtype=np.float64) for each in (lower, rows))
    m, n = (ctypes.byref(ctypes.c_int(size)) for size in solved.shape)
    one = ctypes.byref(ctypes.c_double(1.0))
    _DTRSM(b"R", b"L", b"T", b"N", m, n, one, lower.ctypes, n, solved.ctypes, m)
    return solved
