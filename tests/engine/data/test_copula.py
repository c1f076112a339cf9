"""Correlated inputs keep their own distributions, and have the rank correlations declared."""

import numpy as np
import pytest
from scipy import stats

from gpserve_engine.data.copula import Copula
from gpserve_engine.data.distributions import Inputs, sobol_scores
from gpserve_engine.data.marginals import gumbel, lognormal, normal

MARGINALS = [lognormal(5, 2), normal(0, 1), gumbel(10, 3)]
INPUTS = Inputs(MARGINALS, copula=Copula.of(3, [(0, 2, 0.8), (1, 2, -0.3)]))


def sample(inputs):
    return inputs.from_scores(sobol_scores(2**13, len(inputs), np.random.default_rng(0)))


def test_samples_have_the_declared_rank_correlations_and_moments():
    x = sample(INPUTS)
    expected = [[1, 0, 0.8], [0, 1, -0.3], [0.8, -0.3, 1]]
    np.testing.assert_allclose(stats.spearmanr(x).statistic, expected, atol=3e-3)
    np.testing.assert_allclose([x.mean(axis=0), x.std(axis=0)], [[5, 0, 10], [2, 1, 3]], atol=0.01)


def test_some_inputs_keep_their_own_correlation():
    x = sample(INPUTS.only([2, 0]))
    assert stats.spearmanr(x).statistic == pytest.approx(0.8, abs=3e-3)
    assert x.mean(axis=0) == pytest.approx([10, 5], abs=0.01)
    assert INPUTS.only([0, 1]).copula is None


def test_the_density_of_normal_inputs_is_the_multivariate_normal():
    inputs = Inputs([normal(0, 1)] * 3, copula=INPUTS.copula)
    x = sample(inputs)[:50]
    gaps = inputs.log_density(x) - stats.multivariate_normal(cov=INPUTS.copula.correlation).logpdf(
        x
    )
    assert np.ptp(gaps) < 1e-9


def test_a_conflict_names_only_the_inputs_that_it_needs():
    harmless = [(0, 1, 0.3), (0, 5, 0.6), (2, 3, 0.1)]
    assert not len(Copula.of(6, harmless).conflict())
    assert Copula.of(6, [*harmless, (1, 3, 0.8), (3, 4, 0.8)]).conflict().tolist() == [1, 3, 4]
    assert Copula.of(6, [(0, 5, 0.6), (2, 3, -1.0)]).conflict().tolist() == [2, 3]
