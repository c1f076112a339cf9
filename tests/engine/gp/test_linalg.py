"""The calls through ctypes agree with NumPy, and are made only where that is safe."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import cython_blas, cython_lapack
from threadpoolctl import threadpool_limits

from gpserve_engine.gp import linalg
from gpserve_engine.threads import own_threads

ROWS = np.random.default_rng(0).normal(size=(300, 300))
MATRIX = ROWS @ ROWS.T + np.eye(300)


@pytest.mark.parametrize("published", ["as expected", "with other arguments", "not at all"])
def test_large_factors_and_solves_are_right_whatever_scipy_publishes(monkeypatch, published):
    if published != "as expected":
        other = {"dpotrf": cython_blas.__pyx_capi__["dgemv"]}
        table = other | {"dtrsm": cython_lapack.__pyx_capi__["dpotrf"]}
        module = type("Module", (), {"__pyx_capi__": {} if published == "not at all" else table})
        monkeypatch.setattr(linalg, "cython_blas", module)
        monkeypatch.setattr(linalg, "cython_lapack", module)
    else:  # the wrappers, which would hold the interpreter, are not needed
        monkeypatch.setattr(linalg, "blas", SimpleNamespace())
        monkeypatch.setattr(linalg, "lapack", SimpleNamespace())

    lower = linalg.cholesky(MATRIX.copy())

    assert_allclose(lower, np.linalg.cholesky(MATRIX), atol=1e-9)
    assert_allclose(linalg.solve_rows(lower, ROWS.copy()) @ lower.T, ROWS, atol=1e-9)
    assert linalg.cholesky(-MATRIX) is None
    monkeypatch.setattr(linalg, "BRIEF_OPERATIONS", 0)
    assert_allclose(linalg.solve_rows(lower, ROWS[:1].copy()) @ lower.T, ROWS[:1], atol=1e-9)


@pytest.mark.parametrize("tile", [60, 64])
def test_a_factor_made_in_tiles_is_right_and_the_same_on_any_number_of_threads(monkeypatch, tile):
    monkeypatch.setattr(linalg, "TILE", tile)
    indefinite = MATRIX.copy()
    indefinite[200, 200] = 0

    def on(threads, matrix):
        with threadpool_limits(1), own_threads(threads):
            return linalg.cholesky(matrix.copy())

    assert_allclose(on(2, MATRIX), np.linalg.cholesky(MATRIX), atol=1e-9)
    assert np.array_equal(on(2, MATRIX), on(5, MATRIX))
    assert on(2, indefinite) is None


def test_shapes_that_would_overrun_the_memory_are_refused():
    with pytest.raises(ValueError, match="shape"):
        linalg.cholesky(MATRIX[:, :299])
    with pytest.raises(ValueError, match="shape"):
        linalg.solve_rows(MATRIX[:200, :200], ROWS)
