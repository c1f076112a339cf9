"""Each family has the parameters that its documentation says, in the variable's own units."""

from math import gamma, log, pi, sqrt

import numpy as np
import pytest

from gpserve_engine.data.distributions import Inputs, sobol_scores
from gpserve_engine.data.marginals import FAMILIES, Fixed, checked
from gpserve_engine.errors import EngineError

# Family, parameters, and the mean and variance in closed form.
CASES = [
    ("normal", {"mean": 3, "std": 2}, 3, 4),
    ("uniform", {"lower": -1, "upper": 5}, 2, 3),
    ("lognormal", {"mean": 2e11, "std": 5e10}, 2e11, 2.5e21),
    (
        "loguniform",
        {"lower": 1, "upper": 100},
        99 / log(100),
        9999 / log(1e4) - (99 / log(100)) ** 2,
    ),
    ("triangular", {"lower": 0, "mode": 0, "upper": 3}, 1, 0.5),
    ("truncated_normal", {"mean": 0, "std": 1, "lower": 0, "upper": 1e9}, sqrt(2 / pi), 1 - 2 / pi),
    ("truncated_normal", {"mean": 0, "std": 1, "upper": 0}, -sqrt(2 / pi), 1 - 2 / pi),
    ("lognormal", {"mean": -3, "std": 1, "shift": -7}, -3, 1),
    ("weibull", {"shape": 2, "scale": 3, "shift": 5}, 5 + 3 * gamma(1.5), 9 * (1 - pi / 4)),
    ("gumbel", {"mean": 10, "std": 3}, 10, 9),
    ("weibull", {"shape": 2, "scale": 3}, 3 * gamma(1.5), 9 * (1 - pi / 4)),
    ("beta", {"alpha": 0.5, "beta": 0.5, "lower": 2, "upper": 6}, 4, 2),
]


@pytest.mark.parametrize(("family", "parameters", "mean", "variance"), CASES)
def test_samples_have_the_moments_of_their_family(family, parameters, mean, variance):
    scores = sobol_scores(2**14, 1, np.random.default_rng(0))
    x = checked(FAMILIES[family](**parameters), "x").from_scores(scores[:, 0])
    assert x.mean() == pytest.approx(mean, rel=1e-3)
    assert x.var() == pytest.approx(variance, rel=3e-3)


@pytest.mark.parametrize(("family", "parameters"), [case[:2] for case in CASES])
def test_coordinates_span_the_likely_region_and_can_be_undone(family, parameters):
    inputs = Inputs([FAMILIES[family](**parameters)])
    grid = np.linspace(0, 1, 11)[:, None]
    x = inputs.from_coordinates(grid)
    np.testing.assert_allclose(inputs.coordinates(x), grid, atol=1e-12)
    np.testing.assert_allclose(inputs.from_scores(inputs.marginals[0].scores(x)), x, atol=1e-9)
    assert np.isfinite(inputs.log_density(x)).all()
    assert inputs.marginals[0].probability_outside(x.min(), x.max()) < 0.003
    assert 0.1 < inputs.coordinates(inputs.from_scores(np.zeros((1, 1)))) < 0.9


def test_both_tails_keep_their_digits():
    scores = np.array([-11.0, 11.0])
    np.testing.assert_allclose(FAMILIES["normal"](0, 1).from_scores(scores), scores)


def test_a_distribution_that_would_overflow_is_refused_by_name():
    with pytest.raises(EngineError, match="'load' is too extreme"):
        checked(FAMILIES["weibull"](shape=1e-3, scale=1), "load")


def test_a_spread_below_round_off_is_a_fixed_value():
    assert checked(FAMILIES["normal"](mean=1, std=1e-20), "x") == Fixed(1.0)
