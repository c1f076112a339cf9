"""Seeded samples of UQTestFuns' functions."""

import numpy as np
import uqtestfuns

from gpserve_engine.arrays import Floats


def sample(name: str, rows: int, seed: int) -> tuple[Floats, Floats]:
    """Random rows of "Borehole", or of "Ackley:3" where the number of inputs is a choice."""
    name, _, inputs = name.partition(":")
    function = getattr(uqtestfuns, name)(**({"input_dimension": int(inputs)} if inputs else {}))
    unit = np.random.default_rng([seed, rows]).uniform(size=(function.input_dimension, rows))
    marginals = zip(function.prob_input.marginals, unit, strict=True)
    x = np.column_stack([marginal.icdf(column) for marginal, column in marginals])
    return x, np.ravel(function(x))
