"""A small default fit of each kind of field, all to three inputs."""

from functools import cache

import numpy as np

from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.fitting.fields.fit import fit_field
from gpserve_engine.fitting.options import FitOptions
from harness.studies import points

S = np.linspace(0, 1, 80)
EAST, NORTH = np.stack(np.meshgrid(np.linspace(0, 1, 18), np.linspace(0, 1, 22))).reshape(2, -1)
X, QUERIES = points(24), 0.05 + 0.9 * points(100, seed=1)


def of_columns(function):
    """From a function of three columns (n, 1) to one of points (n, 3)."""
    return lambda x: function(*x.T[:, :, None])


FIELDS = {
    "plain": of_columns(lambda a, b, c: 5 + np.sin(a + 2 * b * S) + c * np.cos(4 * S) - a * c * S),
    "log": of_columns(
        lambda a, b, c: np.exp(3 * a * np.sin(7 * S) + 2 * b * np.cos(9 * S) - np.sin(3 * c * S))
    ),
    "pulse": of_columns(
        lambda a, b, c: (1 + 3 * c) * np.sinc((S - 0.3 - 0.4 * a) / (0.07 + 0.03 * b))
    ),
    "blob": of_columns(
        lambda a, b, c: (
            (1 + c) * np.exp(-((EAST - 0.3 - 0.4 * a) ** 2 + (NORTH - 0.3 - 0.4 * b) ** 2) / 0.03)
        )
    ),
}


def fitted_field(x, y, options=None, **declared):
    """`y` is values, or a function of x."""
    runs = FieldRuns(x, y(x) if callable(y) else y, input_names=("a", "b", "c"), **declared)
    return fit_field(runs, FitOptions(**options or {}))


@cache
def example(kind):
    return fitted_field(X, FIELDS[kind])


def error(field, function, x=QUERIES):
    """The root mean square error, over the field's std."""
    y = function(x)
    return np.sqrt(np.mean((field.mean(x) - y) ** 2) / y.var(axis=0).mean())


def coverage(field, y, x=QUERIES, level=0.95):
    y, predicted = y(x) if callable(y) else y, field.predict(x, level)
    return np.mean((predicted.lower <= y) & (y <= predicted.upper))
