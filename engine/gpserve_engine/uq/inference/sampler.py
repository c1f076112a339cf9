"""Draws from a standard normal prior times a likelihood, with emcee's ensemble sampler.

Alone, its walkers stay in whichever mode they reach first. So they start as a sample of the prior,
and the likelihood is let in by degrees (sequential Monte Carlo), which shares them among the modes
by weight. Then they walk on the posterior itself until they have forgotten where they started.
"""

from collections.abc import Callable
from dataclasses import dataclass

import emcee
import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax
from scipy.stats import rankdata

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.distributions import LARGEST_SCORE, sobol_scores
from gpserve_engine.uq.inference.mixture import NormalMixture

FIRST_POINTS = 2048  # of the prior, so that a narrow mode is seen
KEPT_SHARE = 0.5  # of the effective sample, from one temperature to the next
MOST_STEPS_AT_A_TEMPERATURE = 8
ENOUGH_SAMPLES = 1000  # effective ones
LARGEST_R_HAT = 1.01

LogLikelihood = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Chain:
    points: Floats  # (steps, walkers, d)
    effective_samples: float  # in the worst of the dimensions that matter
    r_hat: float  # between the halves of the chain: above 1 if the walkers still drift
    evaluations: int

    @property
    def has_converged(self) -> bool:
        moves = self.effective_samples / self.points.shape[1]  # 1 if no walker moves
        enough = self.effective_samples >= ENOUGH_SAMPLES and moves >= 2
        return enough and self.r_hat <= LARGEST_R_HAT


def walkers_for(dimensions: int) -> int:
    return max(512, 48 * dimensions)


def sample(
    around: Callable[[Floats], LogLikelihood],
    dimensions: int,
    wanted: int,
    budget: int,
    random: np.random.Generator,
    progress: Callable[[float], None],
) -> Chain:
    """`around` gives the likelihood that holds near some points. `budget` is in its evaluations.

    The first `wanted` dimensions must converge.
    """
    walkers, power = walkers_for(dimensions), 0.0
    points = sobol_scores(max(FIRST_POINTS, walkers), dimensions, random)
    spent = 0
    while power < 1:
        likelihood = around(points)
        logs = likelihood(points)
        spent += len(points)
        rise = _next_rise(logs, 1 - power, KEPT_SHARE * walkers) if spent < budget / 2 else 1
        rise, power = min(rise, 1 - power), min(power + rise, 1)
        rows = _resampled(softmax(rise * logs), walkers, random)
        points = points[rows]
        mixture = NormalMixture.fit(points, KEPT_SHARE * walkers, random)
        walk = Walk(likelihood, power, mixture, points, logs[rows], random)
        while walk.steps < MOST_STEPS_AT_A_TEMPERATURE and walk.moved < 0.7:
            walk.advance(1)
        points, spent = walk.state.coords, spent + walk.steps * walkers
        progress(0.6 * power**0.2)
    steps, history, distinct = 6, walk.chain, float(walkers)
    while True:
        likelihood = around(points)
        flat = random.permutation(history.reshape(-1, dimensions))[: 4 * walkers]
        mixture = NormalMixture.fit(flat, min(distinct, len(flat)), random)
        walk = Walk(likelihood, 1.0, mixture, points, likelihood(points), random)
        walk.advance(steps)
        points, history, spent = walk.state.coords, walk.chain, spent + (steps + 1) * walkers
        watched = np.dstack([history[..., :wanted], walk.sampler.get_log_prob()])
        found = Chain(history, *_diagnose(watched), spent)
        steps, distinct = min(2 * steps, 96), found.effective_samples
        if (found.has_converged and len(history) > 6) or spent + steps * walkers > budget:
            return found
        progress(0.6 + 0.4 * spent / budget)


class Walk:
    """The walkers on the prior times a power of the likelihood."""

    def __init__(
        self,
        likelihood: LogLikelihood,
        power: float,
        mixture: NormalMixture,
        points: Floats,
        logs: Floats,
        random: np.random.Generator,
    ) -> None:
        def log_density(points: Floats) -> Floats:
            held = np.clip(points, -LARGEST_SCORE, LARGEST_SCORE)
            return np.asarray(power * likelihood(held) - np.vecdot(points, points) / 2)

        moves = [(emcee.moves.MHMove(mixture.propose), 0.9), (emcee.moves.DEMove(sigma=0.5), 0.1)]
        self.sampler = emcee.EnsembleSampler(
            *points.shape, log_density, None, moves, vectorize=True
        )
        seeded = np.random.RandomState(random.integers(2**32)).get_state()
        densities = power * logs - np.vecdot(points, points) / 2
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


def _next_rise(logs: Floats, most: float, kept: float) -> float:
    """The rise in the likelihood's power that leaves an effective sample of this size."""

    def surplus(log_rise: float) -> float:
        return float(1 / np.square(softmax(np.exp(log_rise) * logs)).sum() - kept)

    return 1.0 if surplus(np.log(most)) >= 0 else float(np.exp(brentq(surplus, -200, np.log(most))))


def _resampled(weights: Floats, count: int, random: np.random.Generator) -> Indices:
    """Systematic resampling, in no order."""
    rows = np.searchsorted(np.cumsum(weights)[:-1], (np.arange(count) + random.random()) / count)
    return random.permutation(rows)


def _diagnose(values: Floats) -> tuple[float, float]:
    """The least effective sample size and the largest split R-hat of (steps, walkers, k), by ranks.

    Walkers are many and short, so the scatter of their means shows what each is worth.
    """
    ranks = rankdata(values.reshape(-1, values.shape[2]), axis=0).reshape(values.shape)
    variance = ranks.var(axis=(0, 1))
    effective = values.shape[1] * variance / ranks.mean(axis=0).var(axis=0)
    halves = np.array([each.mean(axis=(0, 1)) for each in np.array_split(ranks, 2)])
    return float(effective.min()), float(np.sqrt(1 + halves.var(axis=0, ddof=1) / variance).max())
