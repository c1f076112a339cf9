"""Exact joint draws from a Gaussian process."""

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.gp.kernels import Kernel


def prior_paths(kernel: Kernel, points: Floats, count: int, seed: int) -> Floats:
    """Draws (count, m) with mean 0 and variance 1, at points (m, d) over their length scales.

    One seed gives every kernel the same random numbers, so their paths can be compared.
    """
    distinct, position = np.unique(points, axis=0, return_inverse=True)
    normals = np.random.default_rng(seed).standard_normal((count, len(distinct)))
    return correlated(normals, kernel.cross(distinct, distinct))[:, position]


def path_operations(points: int, inputs: int) -> int:
    """The rough cost of draws from one process: its covariance, and the root of that."""
    return points**2 * (10 * points + 100 * inputs)


def square_root(covariance: Floats) -> Floats:
    """The symmetric root. Unlike Cholesky's it needs no jitter where the covariance is singular."""
    return correlated(np.eye(len(covariance)), covariance)


def correlated(normals: Floats, covariance: Floats) -> Floats:
    """Draws (count, m) times the `square_root`, which would cost more to form than to apply."""
    values, vectors = np.linalg.eigh(covariance)
    draws: Floats = (normals @ vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    return draws
