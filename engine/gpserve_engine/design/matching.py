"""Which suggested point a run reports, when its inputs may have been rounded on the way."""

from decimal import Decimal

import numpy as np
from scipy.spatial import KDTree

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.distributions import Inputs

REACH = 0.05  # in coordinates; a run that is further off is another run, however few its digits
CLOSE = 2e-3  # of that reach; so near that no rounding need explain the difference
NEIGHBOURS = 8


def tolerances(inputs: Inputs, x: Floats) -> Floats:
    """How far (m, d), in the user's units, a report of each of x can be from it."""
    inputs = inputs.independent
    coordinates = np.clip(inputs.coordinates(x), 0, 1)
    below, above = (inputs.from_coordinates(coordinates + step) for step in (-REACH, REACH))
    centre = inputs.from_coordinates(coordinates)
    reach = np.maximum(above - centre, centre - below)
    return np.where(reach > 0, reach, REACH * np.abs(x) + 1e-300)


def match(points: Floats, tolerance: Floats, runs: Floats, eligible: Indices) -> dict[int, int]:
    """The row of `runs` that reports each row of `points`, if any. No run reports two.

    A point can be reported only by runs from its row in `eligible` (m,) on.
    """
    scale = tolerance.max(axis=0)
    with np.errstate(over="ignore"):
        scaled = np.clip(runs / scale, -1e150, 1e150)
    distances, rows = KDTree(scaled).query(
        points / scale, NEIGHBOURS, p=np.inf, distance_upper_bound=1
    )
    pairs = np.argwhere(np.isfinite(distances) & (rows >= eligible[:, None]))
    matched: dict[int, int] = {}
    used = set()
    for point, rank in pairs[np.argsort(distances[tuple(pairs.T)], kind="stable")].tolist():
        row = int(rows[point, rank])
        if point not in matched and row not in used:
            allowed = np.clip(_last_digits(runs[row]), CLOSE * tolerance[point], tolerance[point])
            if (np.abs(runs[row] - points[point]) <= allowed).all():
                matched[point] = row
                used.add(row)
    return matched


def _last_digits(values: Floats) -> Floats:
    """The value of each number's last digit, in double precision or in single."""
    exponents = [Decimal(f"{value:.13g}").normalize().as_tuple().exponent for value in values]
    return np.asarray(np.maximum(10.0 ** np.array(exponents, float), 1.2e-7 * np.abs(values)))
