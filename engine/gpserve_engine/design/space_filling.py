"""Points that follow the inputs' distributions, for when there is no model to ask."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from gpserve_engine.arrays import Floats
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.errors import EngineError

Design = Literal["sobol", "latin_hypercube", "random"]

NO_ROOM = (
    "There is no room for {count} more points clear of the runs, the pending points and where runs "
    "fail: ask for fewer, release some, or declare distributions that cover more."
)


def space_filling(region: DesignRegion, count: int, design: Design, seed: int) -> Floats:
    """`count` new points (count, d). Calls with one seed continue one Sobol sequence."""
    inputs, found = region.inputs, region.pending[:0]
    patience = region.taken.n + 100 * count + 2_000
    for scores in _stream(region, count, design, seed):
        x = inputs.from_scores(scores)
        x = x[region.is_new(x, count)]
        found = np.vstack([found, x[region.is_safe(x)] if len(x) else x])
        found = found[np.sort(np.unique(found, axis=0, return_index=True)[1])]
        if len(found) >= count:
            return found[:count]
        if (patience := patience - len(scores)) < 0:
            break
    raise EngineError(NO_ROOM.format(count=count))


def _stream(region: DesignRegion, count: int, design: Design, seed: int) -> Iterator[Floats]:
    """Normal scores, without end. Only the first are needed unless some are refused."""
    d, copula = len(region.inputs), region.inputs.copula
    random = region.generator(seed)
    if design == "latin_hypercube":
        spread = "random-cd" if d > 1 and 2 < count <= 1_000 // d else None
        scores = ndtri(qmc.LatinHypercube(d, optimization=spread, rng=random).random(count))
        yield copula.stratified(scores) if copula else scores
    sobol = qmc.Sobol(d, bits=30, rng=np.random.default_rng(seed))
    while True:
        unit = random.random((1024, d)) if design == "random" else sobol.random(1024) + 2.0**-31
        yield ndtri(unit)
