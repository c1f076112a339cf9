"""Damped Newton steps on the likelihood, within bounds and under a Gaussian prior.

SciPy has no bounded method that takes an approximate Hessian and spares the gradient at a rejected
point. Each evaluation costs O(n^3), and this one needs about a dozen.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.fitting.likelihood import Evaluation, Expansion, Likelihood
from gpserve_engine.fitting.parameters import Parameters

LONGEST_STEP = 2.0  # in any one parameter; all of them are logs
LIGHT_DAMPING = 0.01
REMEMBERED_STEPS = 3


@dataclass(frozen=True)
class Space:
    """Where the parameters may lie. One whose bounds are equal is fixed."""

    lower: Floats
    upper: Floats
    prior_mean: Floats
    prior_precision: Floats  # (p, p); all 0 for plain maximum likelihood

    @property
    def free(self) -> Flags:
        return self.lower < self.upper

    def cost(self, at: Evaluation | Expansion) -> float:
        """The negative log posterior, up to a constant."""
        offset = at.parameters.array - self.prior_mean
        return at.value + float(offset @ self.prior_precision @ offset) / 2

    def gradient(self, at: Expansion) -> Floats:
        offset: Floats = at.parameters.array - self.prior_mean
        return at.gradient + self.prior_precision @ offset

    def curvature(self, at: Expansion) -> Floats:
        # A warp acts on the mean, and its information counts in full; the others count half.
        share = at.parameters.filled(0.5**0.5)
        share.input_warps = share.output_warp = 1
        shares = np.outer(share.array, share.array)
        curvature: Floats = at.information * shares + self.prior_precision
        return curvature


@dataclass(frozen=True)
class Effort:
    tolerance: float  # stop when a step promises less than this in log likelihood
    steps: int


def minimise(
    likelihood: Likelihood,
    space: Space,
    start: Parameters,
    effort: Effort,
    tick: Callable[[], None],
) -> Expansion | None:
    """The best point found, or None if K cannot be factorised at `start`."""
    best = _better(likelihood, space, np.clip(start.array, space.lower, space.upper), np.inf)
    if best is None:
        return None
    gradient, curvature = space.gradient(best), space.curvature(best)
    secants: deque[tuple[Floats, Floats]] = deque(maxlen=REMEMBERED_STEPS)
    damping, rejected = 1.0, False
    for _ in range(effort.steps):
        tick()
        step, promised = _step(best.parameters.array, gradient, curvature, damping, space)
        if promised < effort.tolerance and not rejected and damping > LIGHT_DAMPING:
            damping = LIGHT_DAMPING  # perhaps only caution keeps the step short
            step, promised = _step(best.parameters.array, gradient, curvature, damping, space)
        if 0 <= promised < effort.tolerance:
            break
        cost = space.cost(best)
        trial = (
            _better(likelihood, space, best.parameters.array + step, cost) if promised > 0 else None
        )
        rejected = trial is None
        if trial is None:
            damping = max(4 * damping, -float(gradient @ step / (step @ step)) / 2, 1e-3)
            continue
        delivered = (cost - space.cost(trial)) / promised
        damping *= 0.25 if delivered > 0.6 else 2.0 if delivered < 0.25 else 1.0
        change = (space.gradient(trial) - gradient) * space.free
        secants.append((trial.parameters.array - best.parameters.array, change))
        best, gradient, curvature = trial, space.gradient(trial), space.curvature(trial)
        for moved, change in secants:
            curvature = _correct(curvature, moved, change)
    return best


def _better(
    likelihood: Likelihood, space: Space, parameters: Floats, cost: float
) -> Expansion | None:
    evaluation = likelihood.at(parameters)
    return evaluation.expand() if evaluation and space.cost(evaluation) < cost else None


def _step(
    at: Floats, gradient: Floats, curvature: Floats, damping: float, space: Space
) -> tuple[Floats, float]:
    """Newton's step and its promised gain. A parameter that reaches a limit is held there."""
    lowest = np.maximum(space.lower - at, -LONGEST_STEP)
    highest = np.minimum(space.upper - at, LONGEST_STEP)
    step = np.zeros_like(at)
    moving = space.free & np.where(gradient > 0, lowest < 0, highest > 0)
    damped = curvature + (damping + 1e-8) * np.eye(len(at))
    while moving.any():
        rows = damped[moving]
        step[moving] = 0
        step[moving] = lapack.dgesv(rows[:, moving], -gradient[moving] - rows @ step)[2]
        outside = moving & ((step < lowest) | (step > highest))
        step[outside] = np.minimum(np.maximum(step, lowest), highest)[outside]
        if not outside.any():
            break
        moving &= ~outside
    return step, -float(gradient @ step + step @ curvature @ step / 2)


def _correct(curvature: Floats, moved: Floats, change: Floats) -> Floats:
    """Powell's damped BFGS update: make the curvature agree with what a past step measured."""
    expected = curvature @ moved
    along, measured = float(moved @ expected), float(moved @ change)
    if not along > 1e-30:
        return curvature
    if measured < 0.2 * along:
        share = 0.8 * along / (along - measured)
        change, measured = share * change + (1 - share) * expected, 0.2 * along
    return (
        curvature + change[:, None] * (change / measured) - expected[:, None] * (expected / along)
    )
