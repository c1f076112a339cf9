"""Condition a process on some runs, and on others that only say which side of them it is on."""

from dataclasses import replace

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.gp import propagation
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.sampling import square_root
from gpserve_engine.models.blend import Blend

MOST_SITES = 400
MOST_CLASSIFIED = 1_000
CERTAIN = 5.0  # stds; an inequality that holds by more teaches nothing
LEAST_SHARE = 1e-3


def branch(component: Component, exact: Runs, limits: Runs, sides: Floats) -> Blend:
    """The component on `exact`, and above each of `limits` where `sides` (k,) is 1, else below."""
    if len(exact) < max(len(component.posterior.basis), 1):
        raise EngineError("Too few runs are left on one branch: fit again without from_fit.")
    component = replace(component.on(exact), weight=1.0)
    transform = component.hyperparameters.output_transform
    white = component.white_variance(include_noise=True) + 1e-14 * component.scale
    mean, variance = component.latent(limits.x)
    margins = sides * (mean - transform.forward(limits.y))
    scores = margins / np.sqrt(variance + white)
    rows = np.argsort(scores, kind="stable")[: min(np.sum(scores < CERTAIN), MOST_SITES)]
    if not len(rows):
        return Blend(components=(component,), runs=exact, is_branch=True)
    limits, sides, points = limits.take(rows), sides[rows], component.points(limits.x[rows])
    root = square_root(component.scale * component.posterior.covariance(points, points)) * sides
    sites = propagation.positive(margins[rows], root.T @ root + white * np.eye(len(rows)))
    y = transform.inverse(transform.forward(limits.y) + sides * sites.values)
    # K holds the noise before calibration, and in the output's units.
    y_std = np.sqrt(sites.variances) / (component.inflation or 1.0) / transform.slope(y)
    limits = replace(limits, y=y, y_std=y_std, gradients=None)
    runs = exact.joined(limits.take(sites.shares > LEAST_SHARE))
    return Blend(components=(component.on(runs),), runs=runs, is_branch=True)


def classifier(component: Component, runs: Runs, sides: Floats) -> tuple[Blend, float]:
    """A process with the signs `sides` (n,) at the runs, and its held-out log probability of them.

    The component has no trend, no transform of its output, and a variance of 1.
    """
    if len(runs) > MOST_CLASSIFIED:
        rows = _most_telling(component, runs, sides)
        runs, sides = runs.take(rows), sides[rows]
    points = component.points(runs.x)
    prior = component.hyperparameters.kernel.cross(points, points) * np.outer(sides, sides)
    sites = propagation.positive(np.zeros(len(runs)), prior)
    runs = replace(runs, y=sides * sites.values, y_std=np.sqrt(sites.variances), gradients=None)
    runs = runs.take(sites.shares > min(LEAST_SHARE, np.sort(sites.shares)[-3:][0] / 2))
    fitted = Blend(components=(component.on(runs),), runs=runs, is_branch=True)
    return fitted, float(sites.log_chances.sum())


def _most_telling(gate: Component, runs: Runs, sides: Floats) -> Indices:
    """The runs whose side a gate is least sure of, and some others to hold it elsewhere."""
    mean, variance = gate.latent(runs.x)
    scores = sides * mean / np.sqrt(variance + 1e-12)
    scores[np.random.default_rng(0).permutation(len(runs))[: MOST_CLASSIFIED // 4]] = -np.inf
    return np.sort(np.argsort(scores, kind="stable")[:MOST_CLASSIFIED])
