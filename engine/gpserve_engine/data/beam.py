"""The benchmark simulator: a cantilever beam with a log-normal random stiffness field.

An Euler-Bernoulli beam, clamped at x = 0, carries the load q(x) = q0 x / L. Each of its equal
elements has the stiffness log EI = log(1e6) + 0.3 sum_k sqrt(lambda_k) phi_k xi_k, a truncated
Karhunen-Loeve expansion (KLE) with standard normal xi. The beam is statically determinate, so
the outputs are integrals of the known moment and need no linear solve.

The problem is that of PyApprox's Gaussian-process tutorial (Sandia National Laboratories).
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial import Polynomial
from scipy.special import ndtri

from gpserve_engine.arrays import Floats
from gpserve_engine.errors import EngineError

LENGTH = 100.0
HEIGHT = 30.0
LOAD = 1.0
ELEMENTS = 40
MAX_ELEMENTS = 1000
MEDIAN_STIFFNESS = 1e6
FIELD_STD = 0.3
CORRELATION_LENGTH = 0.3  # as a share of the length
MAX_TERMS = 12  # later eigenvalues are round-off
LARGEST_COEFFICIENT = 100.0  # in standard deviations; much more overflows the stiffness
POSITIONS = np.linspace(0, LENGTH, 41)  # of the deflection curve, whatever the mesh

_POSITION = Polynomial([0, 1])
_MOMENT = LOAD * (LENGTH - _POSITION) ** 2 * (2 * LENGTH + _POSITION) / (6 * LENGTH)


def evaluate(x: Floats, elements: int = ELEMENTS) -> dict[str, Floats]:
    """The three outputs, each (m,), for KLE coefficients x (m, terms)."""
    compliance, edges = _compliance(x, elements), _edges(elements)
    moment_integrals = np.diff(_MOMENT.integ()(edges))
    return {
        "tip_deflection": compliance @ _influence(LENGTH, edges),
        "integrated_stress": np.full(len(x), 6 / HEIGHT**2 * moment_integrals.sum()),
        "max_curvature": (compliance * moment_integrals / np.diff(edges)).max(axis=1),
    }


def deflection(x: Floats, elements: int = ELEMENTS) -> Floats:
    """The deflection curve (m, positions) at `POSITIONS`."""
    influences = np.array([_influence(each, _edges(elements)) for each in POSITIONS])
    return _compliance(x, elements) @ influences.T


def gradients(x: Floats, elements: int = ELEMENTS) -> dict[str, Floats]:
    """The exact gradients (m, terms) of the three outputs."""
    compliance, edges = _compliance(x, elements), _edges(elements)
    log_slopes = -FIELD_STD * _modes(elements)[: x.shape[1]].T  # of each element's compliance
    curvatures = compliance * np.diff(_MOMENT.integ()(edges)) / np.diff(edges)
    return {
        "tip_deflection": (compliance * _influence(LENGTH, edges)) @ log_slopes,
        "integrated_stress": np.zeros_like(x),
        "max_curvature": curvatures.max(axis=1)[:, None] * log_slopes[curvatures.argmax(axis=1)],
    }


def tutorial_points(seed: int, count: int, terms: int = 3) -> Floats:
    """The tutorial's standard normal points: seed 42 gives its 80 to train, 123 its 500 to test."""
    points: Floats = ndtri(np.random.RandomState(seed).uniform(size=(terms, count)))
    return np.ascontiguousarray(points.T)


def _compliance(x: Floats, elements: int) -> Floats:
    """1 / EI, as (m, elements)."""
    if not 1 <= x.shape[1] <= MAX_TERMS:
        raise EngineError(f"The beam takes 1 to {MAX_TERMS} KLE terms a row, not {x.shape[1]}.")
    if not 1 <= elements <= MAX_ELEMENTS:
        raise EngineError(f"The beam takes 1 to {MAX_ELEMENTS:,} elements, not {elements}.")
    if len(wild := np.argwhere(~(np.abs(x) <= LARGEST_COEFFICIENT))):
        raise EngineError(
            f"x[{wild[0, 0]}][{wild[0, 1]}] is not within {LARGEST_COEFFICIENT:g} of 0. "
            "The beam's inputs are standard normal."
        )
    return np.exp(-FIELD_STD * x @ _modes(elements)[: x.shape[1]]) / MEDIAN_STIFFNESS


def _edges(elements: int) -> Floats:
    return np.linspace(0, LENGTH, elements + 1)


def _influence(position: float, edges: Floats) -> Floats:
    """The deflection at `position` for a unit compliance of each element."""
    return np.diff((_MOMENT * (position - _POSITION)).integ()(np.minimum(edges, position)))


@lru_cache(maxsize=16)
def _modes(elements: int) -> Floats:
    """sqrt(lambda_k) phi_k at the midpoints, (MAX_TERMS, elements), positive at the clamp.

    The modes are those of the standard mesh. Nyström's formula carries them to any other, so that
    the same coefficients give the same field.
    """
    standard, midpoints = ((np.arange(count) + 0.5) / count for count in (ELEMENTS, elements))
    values, vectors = np.linalg.eigh(_correlation(standard, standard))
    values, vectors = values[::-1][:MAX_TERMS], vectors[:, ::-1][:, :MAX_TERMS]
    modes: Floats = (vectors * np.sign(vectors[0]) * np.sqrt(values)).T
    if elements != ELEMENTS:
        modes = modes @ _correlation(standard, midpoints) / values[:, None]
    return modes


def _correlation(a: Floats, b: Floats) -> Floats:
    return np.exp(-(((a[:, None] - b) / CORRELATION_LENGTH) ** 2) / 2)
