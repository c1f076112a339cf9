"""Expectation propagation: Gaussian observations that stand in for inequalities.

A run on one branch of a maximum says of the other branch only that it is lower there, and a run
on a bound says only that the function behind it has passed the bound. Each such fact is replaced
by the noisy observation, or site, that moves the posterior's mean and variance as the fact would.
Rasmussen and Williams, section 3.6, with all sites updated at once.
"""

from dataclasses import dataclass
from math import log, pi

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import log_ndtr

from gpserve_engine.arrays import Floats

SLACK = 1e-7  # of the prior variance: by this much an inequality may be missed
DAMPING = 0.5
SWEEPS = 40


@dataclass(frozen=True)
class Observations:
    """Each (k,)."""

    values: Floats
    variances: Floats
    shares: Floats  # of the precision that the function has at each site, which is the site's own
    log_chances: Floats  # of each inequality, given all the others


def positive(mean: Floats, covariance: Floats) -> Observations:
    """What stands in for f > 0, where f has this prior mean (k,) and covariance (k, k)."""
    std = np.sqrt(covariance.diagonal())
    prior, offset = covariance / np.outer(std, std), mean / std
    precision, natural = np.zeros((2, len(mean)))  # of the sites, for (f - mean) / std
    score = np.full(len(mean), np.inf)
    for _ in range(SWEEPS):
        cavity_mean, cavity_variance = _cavities(prior, precision, natural)
        spread = np.sqrt(cavity_variance + SLACK)
        previous, score = score, np.clip((offset + cavity_mean) / spread, -30, 30)
        hazard = np.exp(-(score**2) / 2 - log(2 * pi) / 2 - log_ndtr(score))
        fall = hazard * (score + hazard) / spread**2  # equation (3.58)
        matched = fall / (1 - fall * cavity_variance)
        moved = hazard / spread * (1 + matched * cavity_variance) + matched * cavity_mean
        precision += DAMPING * (matched - precision)
        natural += DAMPING * (moved - natural)
        if np.abs(np.minimum(score, 4) - np.minimum(previous, 4)).max() < 0.02:
            break
    precision = np.maximum(precision, 1e-100)
    shares = precision / (precision + 1 / cavity_variance)
    return Observations(
        mean + std * natural / precision, std**2 / precision, shares, log_ndtr(score)
    )


def _cavities(prior: Floats, precision: Floats, natural: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance at each site, given all the other sites: (3.68) and (3.56)."""
    scaled = np.sqrt(precision)[:, None] * prior
    lower = cholesky(np.eye(len(prior)) + scaled * np.sqrt(precision), True, check_finite=False)
    explained = solve_triangular(lower, scaled, lower=True, check_finite=False)
    variance = np.maximum(1 - np.einsum("ij,ij->j", explained, explained), 1e-14)
    mean = prior @ natural - explained.T @ (explained @ natural)
    cavity = 1 / np.maximum(1 / variance - precision, 1.0)
    return cavity * (mean / variance - natural), cavity
