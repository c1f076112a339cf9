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
    reach = np.where(reach > 0, reach, REACH * np.abs(x) + 1e-300)
    steps = np.array([each.step for each in inputs.marginals])
    return np.where(steps > 0, steps / 4, reach)


def match(
    points: Floats, tolerance: Floats, runs: Floats, eligible: Indices, periods: Floats
) -> dict[int, int]:
    """The row of `runs` that reports each row of `points`, if any. No run reports two.

    A point can be reported only by runs from its row in `eligible` (m,) on. `periods` (d,) are
    0 for inputs that have none.
    """
    scale = tolerance.max(axis=0)
    box = periods / scale

    def scaled(x: Floats) -> Floats:
        with np.errstate(over="ignore"):
            units: Floats = np.clip(x / scale, -1e150, 1e150)
        for _ in range(2):  # the remainder of a tiny negative number is the period itself
            np.mod(units, box, out=units, where=box > 0)
        return units

    distances, rows = KDTree(scaled(runs), boxsize=box).query(
        scaled(points), NEIGHBOURS, p=np.inf, distance_upper_bound=1
    )
    pairs = np.argwhere(np.isfinite(distances) & (rows >= eligible[:, None]))
    matched: dict[int, int] = {}
    used = set()
    for point, rank in pairs[np.argsort(distances[tuple(pairs.T)], kind="stable")].tolist():
        row = int(rows[point, rank])
        if point not in matched and row not in used:
            allowed = np.clip(_last_digits(runs[row]), CLOSE * tolerance[point], tolerance[point])
            gaps = runs[row] - points[point]
            gaps -= periods * np.rint(gaps / np.where(periods > 0, periods, np.inf))
            if (np.abs(gaps) <= allowed).all():
                matched[point] = row
                used.add(row)
    return matched


def _last_digits(values: Floats) -> Floats:
    """The value of each number's last digit, in double precision or in single."""
    exponents = [Decimal(f"{value:.13g}").normalize().as_tuple().exponent for value in values]
    return np.asarray(np.maximum(10.0 ** np.array(exponents, float), 1.2e-7 * np.abs(values)))
