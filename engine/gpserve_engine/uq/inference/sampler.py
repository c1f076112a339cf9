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

import emcee
import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.marginals import LARGEST_SCORE
from gpserve_engine.uq.inference.mixture import Proposal

FIRST_BLUR = 1e11
FALLS = np.exp(-np.geomspace(0.01, 30, 63))  # the factors by which a blur can fall in one step
KEPT_SHARE = 0.5  # of the effective sample, from one blur to the next
MOST_STEPS_AT_A_BLUR = 12
MOVED, STUCK = 0.65, 0.35  # shares of the walkers that have moved at one: enough, and too few
ENOUGH_SAMPLES = 1000  # effective ones
LARGEST_R_HAT = 1.01

Blurred = Callable[[float], Floats]  # the log likelihood of some points, from the blur
LogLikelihood = Callable[[Floats], Blurred]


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
    around: Callable[[Floats, float], LogLikelihood],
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
        likelihood = around(points, blur)
        blur, logs, weights = _sharpened(likelihood(points), blur)
        rows = _resampled(weights, random)
        proposal = Proposal.fit(points[None, rows], KEPT_SHARE * walkers)
        walk = Walk(likelihood, blur, proposal, points[rows], logs[rows], random)
        while walk.steps < MOST_STEPS_AT_A_BLUR and walk.moved < MOVED:
            walk.advance(1)
        points, moved, spent = walk.state.coords, walk.moved, spent + (walk.steps + 1) * walkers
        progress(spent / (spent + 50 * walkers))

    likelihood, steps, distinct = around(points, blur), 4, float(walkers)
    logs = likelihood(points)(blur)
    while True:
        seen = walk.chain[:: -(-walk.steps // 6)]
        proposal = Proposal.fit(seen, min(distinct, len(seen) * walkers))
        walk = Walk(likelihood, blur, proposal, points, logs, random)
        walk.advance(steps)
        points, spent = walk.state.coords, spent + steps * walkers
        logs = walk.state.log_prob + np.vecdot(points, points) / 2
        watched = np.dstack([walk.chain[..., :wanted], walk.sampler.get_log_prob()])
        found = Chain(walk.chain, *_diagnose(watched), spent, blur)
        is_done = found.has_mixed and steps > 4  # the first round is burn-in
        steps, distinct = min(max(2 * steps, 12), 96), found.effective_samples
        if is_done or spent + steps * walkers > budget:
            return found
        progress(spent / (spent + 50 * walkers))


class Walk:
    """The walkers on the prior times the blurred likelihood."""

    def __init__(
        self,
        likelihood: LogLikelihood,
        blur: float,
        proposal: Proposal,
        points: Floats,
        logs: Floats,
        random: np.random.Generator,
    ) -> None:
        def log_density(points: Floats) -> Floats:
            held = np.clip(points, -LARGEST_SCORE, LARGEST_SCORE)
            return np.asarray(likelihood(held)(blur) - np.vecdot(points, points) / 2)

        moves = [(emcee.moves.MHMove(proposal), 0.9), (emcee.moves.DEMove(sigma=0.5), 0.1)]
        self.sampler = emcee.EnsembleSampler(
            *points.shape, log_density, None, moves, vectorize=True
        )
        seeded = np.random.RandomState(random.integers(2**32)).get_state()
        densities = logs - np.vecdot(points, points) / 2
        self.state = emcee.State(points, densities, random_state=seeded)

    def advance(self, steps: int) -> None:
        self.state = self.sampler.run_mcmc(self.state, steps, skip_initial_state_check=True)

    @property
    def steps(self) -> int:
        return int(self.sampler.iteration)

    @property
    def moved(self) -> float:
        """The share of the walkers that have left their start."""
        return float(np.mean(self.sampler.backend.accepted > 0))

    @property
    def chain(self) -> Floats:
        return np.asarray(self.sampler.get_chain())


def _sharpened(blurred: Blurred, blur: float) -> tuple[float, Floats, Floats]:
    """The least blur that keeps enough of the sample; the log likelihood and the weights at it."""
    blurred = cache(blurred)

    def weights(less: float) -> Floats:
        return np.asarray(softmax(blurred(less) - blurred(blur)))

    def is_too_sharp(less: float) -> bool:
        return bool(KEPT_SHARE * len(weights(less)) * np.square(weights(less)).sum() > 1)

    ladder = (blur * FALLS).tolist()
    less = ladder[max(bisect(ladder, False, key=is_too_sharp) - 1, 0)] if is_too_sharp(0) else 0
    return less, blurred(less), weights(less)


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
