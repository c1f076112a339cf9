"""What the figures show of a model's heaviest process: its scales, prior and likelihood."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.spatial.distance import pdist

from gpserve_engine.arrays import BLOCK_ELEMENTS, Floats
from gpserve_engine.diagnostics.sections import sweep
from gpserve_engine.errors import EngineError
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.transforms import transform_inputs
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.threads import in_threads

# Each point of the surface builds and factorises K, so a large fit is shown on some of its rows.
LIKELIHOOD_ROWS = 1_000
LIKELIHOOD_PROFILES = 4e6  # evaluations of the kernel's profile in one K
GRID_PROFILES = 5e7  # and in all of them, if that leaves a grid worth drawing
LIKELIHOOD_REACH = 10.0  # the surface runs this factor to either side of the fitted scale


def transformed_ranges(model: Emulator) -> Floats:
    """The range (d,) of each input, on the scale of the heaviest component's length scales.

    That of a categorical input is the distance between its most unlike levels.
    """
    hyper, runs = model.processes[0].hyperparameters, model.runs
    x = runs.wrapping(runs.x)
    ranges: Floats = np.ptp(transform_inputs(hyper.input_transforms, x), axis=0)
    for j in np.flatnonzero(runs.categorical).tolist():
        levels = hyper.points(sweep(x[0], [j], [np.unique(x[:, j])]), hyper.centre(x))
        ranges[j] = pdist(levels).max(initial=0) * hyper.length_scales[j]
    return ranges


def unit_factors(model: Emulator) -> Floats:
    """What turns those length scales (d,) into the inputs' own units, at the median of the runs."""
    transforms = model.processes[0].hyperparameters.input_transforms
    medians = np.median(model.runs.x, axis=0, keepdims=True)
    return np.concatenate([1 / each.slope(medians[:, j]) for j, each in enumerate(transforms)])


def prior_band(model: Emulator, x: Floats) -> Floats:
    """The heaviest component's prior at x (m, d), as (3, m): -2 std, its trend and +2 std."""
    component = model.processes[0]
    hyper = component.hyperparameters
    return hyper.output_transform.inverse(
        component.trend(x) + np.c_[[-2, 0, 2]] * hyper.variance**0.5
    )


@dataclass(frozen=True)
class LikelihoodSurface:
    scales: list[Floats]  # the grid along each of one or two length scales
    values: Floats  # (len(scales[1]), len(scales[0])); NaN where K cannot be factorised
    fitted: Floats
    at_fitted: float
    minimum: Floats
    at_minimum: float
    rows: int


def likelihood_surface(model: Emulator, columns: Sequence[int]) -> LikelihoodSurface:
    """The heaviest component's negative log likelihood, all else held at its fitted value."""
    hyper, runs = model.processes[0].hyperparameters, model.runs
    profiles = hyper.kernel.profiles_per_pair(len(hyper.owners))
    rows_of_k = min(LIKELIHOOD_ROWS, int((LIKELIHOOD_PROFILES / profiles) ** 0.5))
    if len(runs) > (most := max(rows_of_k * len(runs) // runs.observations, 3)):
        runs = runs.take(np.random.default_rng(0).permutation(len(runs))[:most])

    def at(length_scales: Floats) -> float:
        try:
            changed = replace(hyper, length_scales=length_scales)
            return Component.condition(changed, runs).neg_log_likelihood
        except EngineError:
            return np.nan

    def at_logs(logs: Floats) -> float:
        return at(sweep(hyper.length_scales, columns, list(np.exp(logs)[:, None]))[0])

    # An odd count puts the fitted point on the grid, which is finest around it.
    cost = profiles * runs.observations**2
    count = int(np.clip((GRID_PROFILES / cost) ** (1 / len(columns)), 7, 41)) | 1
    steps = np.sinh(np.linspace(-2, 2, count)) / np.sinh(2)
    fitted = hyper.length_scales[list(columns)]
    scales = [each * LIKELIHOOD_REACH**steps for each in fitted]
    grid = sweep(hyper.length_scales, columns, scales)
    bounds = [(np.log(each[0]), np.log(each[-1])) for each in scales]

    def descend(start: Floats) -> OptimizeResult:
        inward = np.where(start > fitted, -0.1, 0.1)
        simplex = np.log(start) + np.vstack([np.zeros_like(start), np.diag(inward)])
        options = {"maxfev": count + 10, "initial_simplex": simplex}
        return minimize(at_logs, simplex[0], method="Nelder-Mead", bounds=bounds, options=options)

    # The minimum is nearly always by the fitted point, so that search runs beside the grid's.
    calls = [partial(descend, fitted), *(partial(at, each) for each in grid)]
    best, *heights = in_threads(operator.call, calls, None if cost > BLOCK_ELEMENTS else 1)
    values = np.array(heights)
    if (lowest := np.nanargmin(values)) != len(values) // 2:
        best = min(descend(grid[lowest, list(columns)]), best, key=lambda found: found.fun)
    return LikelihoodSurface(
        scales=scales,
        values=values.reshape([count] * len(columns)),
        fitted=fitted,
        at_fitted=float(values[len(values) // 2]),
        minimum=np.exp(best.x),
        at_minimum=float(best.fun),
        rows=len(runs),
    )
