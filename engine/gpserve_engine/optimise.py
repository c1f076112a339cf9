"""Damped Newton steps on the likelihood, within bounds and under a Gaussian prior."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.likelihood import Evaluation, Likelihood

LONGEST_STEP = 2.0  # in any one parameter; all of them are logs
SECANTS = 3
COUNT = [0, 0]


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

    def cost(self, evaluation: Evaluation) -> float:
        offset = evaluation.parameters - self.prior_mean
        return evaluation.value + float(offset @ self.prior_precision @ offset) / 2

    def derivatives(self, evaluation: Evaluation) -> tuple[Floats, Floats]:
        gradient, information = evaluation.derivatives
        pull = self.prior_precision @ (evaluation.parameters - self.prior_mean)
        return gradient + pull, information + self.prior_precision


def minimise(
    likelihood: Likelihood,
    space: Space,
    start: Floats,
    *,
    tolerance: float,
    steps: int,
    tick: Callable[[], None] = lambda: None,
) -> Evaluation | None:
    """Stop when a step promises less than `tolerance` in log likelihood. None if `start` fails."""
    best = likelihood.at(np.clip(start, space.lower, space.upper))
    if best is None:
        return None
    gradient, curvature = space.derivatives(best)
    damping, secants = 1.0, []
    for _ in range(steps):
        tick()
        step = _step(best.parameters, gradient, curvature, damping, space)
        promised = -float(gradient @ step + step @ curvature @ step / 2)
        if (
            promised < tolerance
            and (damping > 0.02 and promised > 0)
            and not getattr(best, "probed", 0)
        ):
            best.probed = 1
            damping = 0.01
            continue
        if 0 <= promised < tolerance:
            break
        trial = likelihood.at(best.parameters + step) if promised > 0 else None
        COUNT[0] += 1
        gained = space.cost(best) - space.cost(trial) if trial else -np.inf
        if trial is None or not gained > 0:
            damping = max(
                damping * 4, -float(gradient @ step) / max(float(step @ step), 1e-30) / 2, 1e-3
            )
            best.probed = 1
            continue
        COUNT[1] += 1
        damping *= 0.25 if gained > 0.6 * promised else 2.0 if gained < 0.25 * promised else 1.0
        next_gradient, curvature = space.derivatives(trial)
        secants = [
            *secants,
            (trial.parameters - best.parameters, (next_gradient - gradient) * space.free),
        ]
        for moved, change in secants[-SECANTS:] if SECANTS else []:
            curvature = _correct(curvature, moved, change)
        best, gradient = trial, next_gradient
    return best


def _step(at: Floats, gradient: Floats, curvature: Floats, damping: float, space: Space) -> Floats:
    """Newton's step, with each parameter that reaches a limit held there and the rest re-solved."""
    lowest = np.maximum(space.lower - at, -LONGEST_STEP)
    highest = np.minimum(space.upper - at, LONGEST_STEP)
    step = np.zeros_like(at)
    moving = space.free & np.where(gradient > 0, lowest < 0, highest > 0)
    damped = curvature + (damping + 1e-8) * np.eye(len(at))
    while moving.any():
        rows = damped[moving]
        step[moving] = 0
        *_, step[moving], failed = lapack.dgesv(rows[:, moving], -gradient[moving] - rows @ step)
        outside = (step < lowest) | (step > highest)
        step = np.minimum(np.maximum(step, lowest), highest)
        if not outside.any():
            break
        moving &= ~outside
    return step


def _correct(curvature: Floats, moved: Floats, change: Floats) -> Floats:
    """Powell's damped BFGS update: make the curvature agree with what a past step measured."""
    expected = curvature @ moved
    along, measured = float(moved @ expected), float(moved @ change)
    if not along > 0:
        return curvature
    if measured < 0.2 * along:
        share = 0.8 * along / (along - measured)
        change, measured = share * change + (1 - share) * expected, 0.2 * along
    return curvature + np.outer(change, change / measured) - np.outer(expected, expected / along)
