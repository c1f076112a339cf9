"""The benchmark simulator: a cantilever beam with a log-normal random stiffness field.

An Euler-Bernoulli beam, clamped at x = 0, carries the load q(x) = q0 x / L. Each of its equal
elements has the stiffness log EI = log(1e6) + 0.3 sum_k sqrt(lambda_k) phi_k xi_k, a truncated
Karhunen-Loeve expansion (KLE) with standard normal xi. The beam is statically determinate, so
the outputs are integrals of the known moment and need no linear solve.

The problem is that of PyApprox's Gaussian-process tutorial (Sandia National Laboratories).
"""

from functools import cache

import numpy as np
from numpy.polynomial import Polynomial
from scipy.special import ndtri

from gpserve_engine.arrays import Floats
from gpserve_engine.errors import EngineError

LENGTH = 100.0
HEIGHT = 30.0
LOAD = 1.0
ELEMENTS = 40
MEDIAN_STIFFNESS = 1e6
FIELD_STD = 0.3
CORRELATION_LENGTH = 0.3  # as a share of the length
MAX_TERMS = 12  # later eigenvalues are round-off
LARGEST_COEFFICIENT = 100.0  # in standard deviations; much more overflows the stiffness


def evaluate(x: Floats) -> dict[str, Floats]:
    """The three outputs, each (m,), for KLE coefficients x (m, terms)."""
    if not 1 <= x.shape[1] <= MAX_TERMS:
        raise EngineError(f"The beam takes 1 to {MAX_TERMS} KLE terms a row, not {x.shape[1]}.")
    if len(wild := np.argwhere(~(np.abs(x) <= LARGEST_COEFFICIENT))):
        raise EngineError(
            f"x[{wild[0, 0]}][{wild[0, 1]}] is not within {LARGEST_COEFFICIENT:g} of 0. "
            "The beam's inputs are standard normal."
        )
    compliance = np.exp(-FIELD_STD * x @ _modes()[: x.shape[1]]) / MEDIAN_STIFFNESS
    position = Polynomial([0, 1])
    moment = LOAD * (LENGTH - position) ** 2 * (2 * LENGTH + position) / (6 * LENGTH)
    edges = np.linspace(0, LENGTH, ELEMENTS + 1)
    moment_integrals = np.diff(moment.integ()(edges))
    return {
        "tip_deflection": compliance @ np.diff((moment * (LENGTH - position)).integ()(edges)),
        "integrated_stress": np.full(len(x), 6 / HEIGHT**2 * moment_integrals.sum()),
        "max_curvature": (compliance * moment_integrals / np.diff(edges)).max(axis=1),
    }


def tutorial_points(seed: int, count: int, terms: int = 3) -> Floats:
    """The tutorial's standard normal points: seed 42 gives its 80 to train, 123 its 500 to test."""
    points: Floats = ndtri(np.random.RandomState(seed).uniform(size=(terms, count)))
    return np.ascontiguousarray(points.T)


@cache
def _modes() -> Floats:
    """sqrt(lambda_k) phi_k at the midpoints, (MAX_TERMS, ELEMENTS), positive at the clamp."""
    midpoints = (np.arange(ELEMENTS) + 0.5) / ELEMENTS
    gaps = (midpoints[:, None] - midpoints) / CORRELATION_LENGTH
    values, vectors = np.linalg.eigh(np.exp(-(gaps**2) / 2))
    values, vectors = values[::-1][:MAX_TERMS], vectors[:, ::-1][:, :MAX_TERMS]
    modes: Floats = (vectors * np.sign(vectors[0]) * np.sqrt(values)).T
    return modes
