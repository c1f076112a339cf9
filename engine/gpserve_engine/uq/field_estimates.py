"""Intervals for a field, whose functions are too large to evaluate each on every sample.

The central function is evaluated on all samples, which gives the value and the error of sampling.
A few functions of the ensemble, on part of one sample, show what the surrogate's error does.
"""

from math import sqrt

import numpy as np
from scipy.special import stdtrit

from gpserve_engine.arrays import Floats
from gpserve_engine.diagnostics.validation import rms_along
from gpserve_engine.models.field import Field, FieldEnsemble
from gpserve_engine.uq.estimates import REPLICATES, Estimate

# Of a field's std. What alignment and truncation get wrong can follow the inputs, and then it does
# not average out as the errors of the functions do. Set in benchmarks/field_analyses.py.
SYSTEMATIC = 0.25
FEW_POINTS = 32  # enough to know a size roughly

PLAIN_OPERATIONS = 500  # to predict one value; a field that takes more is aligned or transformed


def affordable(values: float, field: Field, least: int, most: int) -> int:
    """How many fields cost as much as so many plain values: a power of two between these."""
    dearness = np.clip(field.operations_per_point / field.size / PLAIN_OPERATIONS, 1, 4)
    return int(np.clip(2 ** np.floor(np.log2(values / field.size / dearness)), least, most))


def typical_stds(field: Field, x: Floats) -> Floats:
    """The std without noise, the truncation in it, and the noise: (3, size), over some of x.

    What the modes leave out varies with the inputs, but each function draws it only once.
    """
    x = x[:FEW_POINTS]
    stds = field.predict(x, include_noise=False).std, field.truncation_std(x), field.noise_std(x)
    return rms_along(np.array(stds), 1)


def independent_draws(
    field: Field, x: Floats, count: int, random: np.random.Generator
) -> FieldEnsemble:
    """Every second function mirrors the one before, and would add little to a mean square."""
    function = field.ensemble(x, 2 * count, random)
    return lambda x, k: function(x, 2 * k)


def estimate_around(value: Floats, by_replicate: Floats, departure: Floats, draws: int) -> Estimate:
    """The value, give or take the errors of sampling and of the surrogate.

    `value` (...) is the statistic of the central function, and `by_replicate` (REPLICATES, ...)
    that on each sample. `departure` (...) is the root mean square by which `draws` functions move
    it, on one sample. That counts their bias as an error to either side, since the std is cautious.
    """
    sampling = by_replicate.std(axis=0, ddof=1) / sqrt(REPLICATES)
    reach = np.hypot(stdtrit(REPLICATES - 1, 0.975) * sampling, stdtrit(draws, 0.975) * departure)
    return Estimate(value, value - reach, value + reach)
