"""Draws from a standard normal prior times a likelihood, with emcee's ensemble sampler.

Alone, its walkers stay in whichever mode they reach first. So they start as a sample of the prior,
and the likelihood is let in by degrees (sequential Monte Carlo), which shares them among the modes
by weight. Then they walk on the posterior itself until they have forgotten where they started.

The likelihood is let in by taking away a *blur*, an added noise. A power of it, as is usual, would
first drive the walkers to where the sizes of its errors are large, and they are slow to come back.
"""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import chain, repeat

import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.uq.inference.likelihood import Likelihood, Misfit
from gpserve_engine.uq.inference.mixture import Proposal
from gpserve_engine.uq.inference.walk import Walk

FIRST_BLUR = 1e11
FALLS = np.exp(-np.geomspace(0.01, 30, 63))  # the factors by which a blur can fall in one step
KEPT_SHARE = 0.5  # of the effective sample, from one blur to the next
MOST_STEPS_AT_A_BLUR = 12
MOVED, STUCK = 0.65, 0.35  # shares of the walkers that have moved at one: enough, and too few
ROUNDS = (4, 24, 48, 96)  # steps with one proposal. Each round is the burn-in of the next
STRIDE, FEWEST_KEPT = 4, 12  # steps from one diagnosis to the next, and in an answer
ENOUGH_SAMPLES = 500  # effective ones
LARGEST_R_HAT = 1.01


@dataclass(frozen=True)
class Chain:
    points: Floats  # (steps, walkers, d)
    effective_samples: float  # in the worst of the dimensions that matter
    r_hat: float  # between the halves of the chain: above 1 if the walkers still drift
    evaluations: int
    blur: float  # that is left, if the walkers could not follow the likelihood all the way

    @property
    def has_converged(self) -> bool:
        return not self.blur and self.has_mixed

    @property
    def has_mixed(self) -> bool:
        moves = self.effective_samples / self.points.shape[1]  # 1 if no walker moves
        enough = self.effective_samples >= ENOUGH_SAMPLES and moves >= 2
        return enough and self.r_hat <= LARGEST_R_HAT


def sample(
    around: Callable[[Floats, float], Likelihood],
    points: Floats,
    wanted: int,
    budget: int,
    random: np.random.Generator,
    progress: Callable[[float], None],
) -> Chain:
    """From points (walkers, d) of the prior. The first `wanted` dimensions must converge.

    `around` gives the likelihood that holds near some points and a blur. `budget` is in its uses.
    """
    walkers, blur, spent, moved = len(points), FIRST_BLUR, 0, 1.0
    # Walkers that are stuck would die out unevenly. A posterior that is too wide does less harm.
    while blur and moved > STUCK and spent < 0.7 * budget:
        misfit = around(points, blur)(points)
        blur, weights = _sharpened(misfit, blur)
        rows = _resampled(weights, random)
        proposal = Proposal.fit(points[None, rows], KEPT_SHARE * walkers)
        walk = Walk(points, misfit, rows, blur, proposal, random)
        while walk.steps < MOST_STEPS_AT_A_BLUR and walk.moved < MOVED:
            walk.advance(1)
        points, moved, spent = walk.state.coords, walk.moved, spent + (walk.steps + 1) * walkers
        progress(spent / (spent + 50 * walkers))

    likelihood, distinct = around(points, blur), float(walkers)
    for steps in chain(ROUNDS, repeat(ROUNDS[-1])):
        seen = walk.chain[:: -(-walk.steps // 6)]
        proposal = Proposal.fit(seen, min(distinct, len(seen) * walkers))
        walk = Walk(points, likelihood(points), slice(None), blur, proposal, random)
        while walk.steps < steps:
            walk.advance(STRIDE)
            used = spent + (walk.steps + 1) * walkers
            watched = np.dstack([walk.chain[..., :wanted], walk.sampler.get_log_prob()])
            found = Chain(walk.chain, *_diagnose(watched), used, blur)
            if found.has_mixed and walk.steps >= FEWEST_KEPT:
                return found
            progress(used / (used + 50 * walkers))
        points, spent, distinct = walk.state.coords, used, found.effective_samples
        if spent + 2 * steps * walkers > budget:
            break
    return found


def _sharpened(misfit: Misfit, blur: float) -> tuple[float, Floats]:
    """The least blur that keeps enough of the sample, and the weights at it."""
    blurred = cache(misfit.log)

    def weights(less: float) -> Floats:
        return np.asarray(softmax(blurred(less) - blurred(blur)))

    def is_too_sharp(less: float) -> bool:
        return bool(KEPT_SHARE * len(weights(less)) * np.square(weights(less)).sum() > 1)

    ladder = (blur * FALLS).tolist()
    less = ladder[max(bisect(ladder, False, key=is_too_sharp) - 1, 0)] if is_too_sharp(0) else 0
    return less, weights(less)


def _resampled(weights: Floats, random: np.random.Generator) -> Indices:
    """Systematic resampling, which keeps the order."""
    places = (np.arange(len(weights)) + random.random()) / len(weights)
    return np.searchsorted(np.cumsum(weights)[:-1], places)


def _diagnose(values: Floats) -> tuple[float, float]:
    """The least effective sample size and the largest split R-hat of (steps, walkers, k), by ranks.

    Walkers are many and short, so the scatter of their means shows what each is worth.
    """
    ranks = rankdata(values.reshape(-1, values.shape[2]), axis=0).reshape(values.shape)
    variance = ranks.var(axis=(0, 1)) + 1e-9
    effective = values.shape[1] * variance / (ranks.mean(axis=0).var(axis=0) + 1e-9 / len(values))
    halves = np.array([each.mean(axis=(0, 1)) for each in np.array_split(ranks, 2)])
    return float(effective.min()), float(np.sqrt(1 + halves.var(axis=0, ddof=1) / variance).max())
