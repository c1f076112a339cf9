"""Samples of a posterior by sequential Monte Carlo (Del Moral, Doucet and Jasra, 2006).

A few runs leave a posterior that is broad and has several peaks, and its highest point says little.
Samples of the prior are led to it by raising the likelihood to powers from 0 to 1. Every
parameter's prior is standard normal.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from gpserve_engine.arrays import Floats, Indices

LogLikelihood = Callable[[Floats], Floats]  # from samples (p, k) to (p,)

SURVIVING = 0.4  # the effective share of the samples after each rise in the power
MOST_STAGES = 40
FIRST_DRAW = 4  # times as many samples are drawn from the prior, so that no peak is missed


class Samples(NamedTuple):
    values: Floats  # (p, k), equally likely
    log_evidence: float


def sample(
    log_likelihood: LogLikelihood, size: int, count: int, moves: int, random: np.random.Generator
) -> Samples:
    """`count` samples of `size` parameters, each of which is moved `moves` times at each stage."""
    values = random.standard_normal((FIRST_DRAW * count, size))
    fits = np.concatenate([log_likelihood(each) for each in np.split(values, FIRST_DRAW)])
    power = log_evidence = 0.0
    for stage in range(1, MOST_STAGES + 1):
        rise = 1 - power if stage == MOST_STAGES else _rise(fits, 1 - power, SURVIVING * count)
        log_evidence += float(logsumexp(rise * fits) - np.log(len(fits)))
        kept = resample(softmax(rise * fits), count, random)
        values, fits, is_last, power = values[kept], fits[kept], rise == 1 - power, power + rise
        for _ in range(moves):
            trial, log_odds = _propose(values, random)
            trial_fits = log_likelihood(trial)
            taken = power * (trial_fits - fits) + log_odds > -random.exponential(size=count)
            values[taken], fits[taken] = trial[taken], trial_fits[taken]
        if is_last:
            break
    return Samples(values, log_evidence)


def resample(weights: Floats, count: int, random: np.random.Generator) -> Indices:
    """Systematic resampling: each is taken as often as its weight asks, to within one."""
    marks = (np.arange(count) + random.random()) / count
    return np.minimum(np.searchsorted(np.cumsum(weights), marks), len(weights) - 1)


def _rise(fits: Floats, most: float, survivors: float) -> float:
    """The largest rise in the power that leaves this many effective samples."""
    rises = most * 0.7 ** np.arange(100)
    weights = np.exp(rises[:, None] * (fits - fits.max()))
    enough = weights.sum(axis=1) ** 2 >= survivors * np.vecdot(weights, weights)
    return float(rises[enough.argmax()])


def _propose(values: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Moves of some of each sample's parameters, and the log odds (p,) that the prior gives them.

    They are Crank-Nicolson steps of all sizes, about the normal that the samples now resemble.
    """
    count, size = values.shape
    centre, spread = values.mean(axis=0), values.std(axis=0) + 0.1
    steps = np.exp(random.uniform(-1.5, 0, (count, 1)))
    steps = steps * (random.random((count, size)) < random.uniform(0.1, 0.7, (count, 1)))
    before = (values - centre) / spread
    after = np.sqrt(1 - steps**2) * before + steps * random.standard_normal((count, size))
    trial = centre + spread * after
    return trial, (after**2 - before**2 + values**2 - trial**2).sum(axis=1) / 2
