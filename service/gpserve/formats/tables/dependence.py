"""What a column's values say of its origin: was it chosen, or computed from other columns?"""

from collections.abc import Iterator

import numpy as np

from gpserve.schemas.rows import Matrix

_FEWEST_ROWS = 8
_SPARE_ROWS = 3  # beyond the terms of a regression
_MOST_TERMS = 120


def explained(y: Matrix, x: Matrix) -> float | None:
    """The share of y (n,) that x (n, d) predicts, or None if the rows are too few to tell.

    It is the best leave-one-out R^2 of linear and quadratic regressions, in the values and in their
    logs. Columns that were sampled independently give about 0.
    """
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    x = x[:, np.isfinite(x).any(axis=0)]
    complete = np.isfinite(x).all(axis=1)
    x, y = x[complete], y[complete]
    if len(y) < _FEWEST_ROWS or not np.ptp(y):
        return None
    shares = (
        _leave_one_out_r2(terms, target)
        for values, target in ((x, y), (_log(x), _log(y)))
        for terms in _polynomials(values)
    )
    return max(shares, default=None)


def looks_designed(values: Matrix) -> bool:
    """Whether a column has a few levels, as in a grid, or is as even as in a Latin hypercube."""
    values = np.sort(values[np.isfinite(values)])
    if 2 * len(np.unique(values)) <= len(values) or len(values) < 2:
        return True
    even = np.linspace(values[0], values[-1], len(values))
    return bool(np.abs(values - even).max() <= 1.5 * np.ptp(values) / len(values))


def completes_a_whole(y: Matrix, x: Matrix) -> bool:
    """Whether y and the last columns of x always add up to the same, as a mixture's shares do."""
    totals = np.ma.masked_invalid(y[:, None] + np.cumsum(x[:, ::-1], axis=1))
    return bool((totals.ptp(axis=0) <= 0.02 * np.ma.masked_invalid(y).ptp()).filled(False).any())


def settles(values: Matrix) -> bool:
    """Whether a column converges from row to row."""
    third = len(values) // 3
    return len(values) >= _FEWEST_ROWS and bool(
        np.ptp(values[-third:]) < 0.1 * np.ptp(values[:third])
    )


def _log(values: Matrix) -> Matrix:
    """The log of the size of each column that keeps its sign. The others stay as they are."""
    keeps_sign = (values > 0).all(axis=0) | (values < 0).all(axis=0)
    return np.where(keeps_sign, np.log(np.abs(np.where(keeps_sign, values, 1))), values)


def _standardised(values: Matrix) -> Matrix:
    values = values / np.abs(values).max(axis=0)  # first, so that no square overflows
    standardised: Matrix = (values - values.mean(axis=0)) / values.std(axis=0)
    return standardised


def _polynomials(x: Matrix) -> Iterator[Matrix]:
    """The terms of each regression that the rows can bear: linear, with squares, with products."""
    z = _standardised(x[:, np.ptp(x, axis=0) > 0])
    count = z.shape[1]
    squares, products = np.diag_indices(count), np.triu_indices(count)
    for i, j in (([], []), squares, products):
        if 1 + count + len(i) <= min(len(z) - _SPARE_ROWS, _MOST_TERMS):
            yield np.column_stack([np.ones(len(z)), z, z[:, i] * z[:, j]])


def _leave_one_out_r2(terms: Matrix, y: Matrix) -> float:
    """By PRESS: a residual over one less its leverage is that of the fit without its row."""
    basis, sizes, _ = np.linalg.svd(terms, full_matrices=False)
    basis, y = basis[:, sizes > 1e-9 * sizes[0]], _standardised(y)
    leverage = np.minimum((basis**2).sum(axis=1), 1 - 1e-3)
    return 1 - float(np.mean(((y - basis @ (basis.T @ y)) / (1 - leverage)) ** 2))
