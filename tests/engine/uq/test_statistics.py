"""Statistics, probabilities and Sobol indices, against closed forms and plain sampling."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr, ndtri

from gpserve_engine.data import beam
from gpserve_engine.data.distributions import Inputs, sobol_scores
from gpserve_engine.data.marginals import Fixed, normal, uniform
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.uq.reliability import probabilities
from gpserve_engine.uq.sensitivity import analyse
from gpserve_engine.uq.statistics import describe

BEAM = Inputs([normal(0, 1)] * 3)
FIRST_ORDER, TOTAL = [0.61258, 0.33624, 0.03514], [0.62622, 0.35164, 0.03825]


def fitted(function, inputs, count, seed=0, **options):
    x = inputs.from_scores(sobol_scores(count, len(inputs), np.random.default_rng(seed)))
    return fit_model(Runs(x, function(x)), FitOptions(**options))


def beam_model(count, seed=42):
    x = beam.tutorial_points(seed, count)
    return fit_model(Runs(x, beam.evaluate(x)["tip_deflection"]))


def holds(estimate, truth):
    return bool(np.all((estimate.lower <= truth) & (truth <= estimate.upper)))


def width(estimate):
    return estimate.upper - estimate.lower


@pytest.fixture(scope="module")
def tutorial():
    return beam_model(80)


@pytest.fixture(scope="module")
def sparse():
    return beam_model(15)


def test_the_beams_statistics(tutorial):
    found = describe(tutorial, BEAM, [0.05, 0.5, 0.95, 0.99])
    assert found.mean.value == pytest.approx(9.575292, rel=1e-3)
    assert found.std.value == pytest.approx(2.597884, rel=5e-3)
    np.testing.assert_allclose(found.quantiles.estimate.value, [5.976, 9.235, 14.332, 17.214], 0.01)
    assert holds(found.mean, 9.575292)
    assert holds(found.std, 2.597884)


@pytest.mark.parametrize(("threshold", "truth"), [(15, 3.479e-2), (20, 1.97e-3)])
def test_the_beams_probabilities(tutorial, threshold, truth):
    found = probabilities(tutorial, BEAM, threshold)
    assert found.above.value == pytest.approx(truth, rel=0.05)
    assert found.above.value + found.below.value == pytest.approx(1)
    assert holds(found.above, truth)


def test_the_beams_sobol_indices(tutorial):
    found = analyse(tutorial, BEAM)
    np.testing.assert_allclose(found.first_order.value, FIRST_ORDER, atol=0.005)
    np.testing.assert_allclose(found.total.value, TOTAL, atol=0.005)


def test_intervals_from_few_runs_are_wide_and_hold_the_truth(tutorial, sparse):
    mean, indices = describe(sparse, BEAM).mean, analyse(sparse, BEAM)
    assert holds(mean, 9.575292)
    assert holds(indices.first_order, FIRST_ORDER)
    assert holds(indices.total, TOTAL)
    assert width(mean) > 5 * width(describe(tutorial, BEAM).mean)


def test_a_seed_fixes_the_answer(sparse):
    first, again, other = (describe(sparse, BEAM, seed=seed).std for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("count", [12, 150])
def test_the_ensemble_varies_as_exact_draws_do(count):
    """Both at a point and in the average over all points, which depends on the correlations."""
    inputs, random = Inputs([uniform(0, 1)] * 3), np.random.default_rng(0)
    options = {"kernel": "matern32", "calibrate": False}  # the length scales stay as they are
    model = fitted(lambda x: np.sin(5 * x).prod(axis=1), inputs, count, **options)
    x = random.random((600, 3))
    drawn = np.vstack([model.ensemble(x, random)(x) for _ in range(8)])
    exact = model.paths(x, 2_000, seed=0)
    np.testing.assert_allclose(drawn.std(axis=0), exact.std(axis=0), rtol=0.2)
    ratio = drawn.mean(axis=1).std() / exact.mean(axis=1).std()
    assert 0.85 < ratio < (1.2 if count < 50 else 3)  # what anchors miss errs on the wide side


def test_components_that_disagree_widen_the_interval():
    inputs = Inputs([uniform(0, 1)])
    fits = (fitted(lambda x, at=at: at + x[:, 0], inputs, 30) for at in (0, 1))
    low, high = (each.without_blind_spots for each in fits)
    parts = [replace(each.components[0], weight=0.5) for each in (low, high)]
    mean = describe(replace(low, components=tuple(parts)), inputs).mean
    assert (mean.lower, mean.upper) == pytest.approx((0.5, 1.5), abs=0.01)


def test_the_density_of_a_sum_of_normals():
    density = describe(fitted(lambda x: x.sum(axis=1), BEAM, 30), BEAM).density
    truth = np.exp(-(density.at**2) / 6) / np.sqrt(6 * np.pi)
    np.testing.assert_allclose(density.estimate.value, truth, atol=0.015)
    assert np.trapezoid(density.estimate.value, density.at) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("dimensions", "sigmas"), [(2, 4.5), (20, 4.0)])
def test_a_rare_event_on_either_side(dimensions, sigmas):
    inputs = Inputs([normal(0, 1)] * dimensions)
    x = 2 * np.random.default_rng(0).standard_normal((60, dimensions))
    model = fit_model(Runs(x, x[:, 0] + x[:, 1]), FitOptions(trend="linear", kernel="matern52"))
    above = probabilities(model, inputs, sigmas * 2**0.5).above
    below = probabilities(model, inputs, -sigmas * 2**0.5).below
    assert (above.value, below.value) == pytest.approx([ndtr(-sigmas)] * 2, rel=0.1)


def test_two_separate_ways_to_fail_are_both_counted():
    inputs = Inputs([normal(0, 1)] * 2)
    model = fitted(lambda x: x[:, 0] ** 2, Inputs([uniform(-6, 6)] * 2), 40)
    assert probabilities(model, inputs, 16).above.value == pytest.approx(2 * ndtr(-4), rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_failure_that_no_run_has_shown_is_not_impossible(seed):
    """A margin that is positive in every run, and tempts a fit to take its log."""
    inputs = Inputs([normal(0, 1)] * 2)

    def margin(x):
        return np.exp(0.5 * x[:, 0] + 0.2 * x[:, 1]) - 0.2

    x = np.random.default_rng(seed).standard_normal((30, 2))
    x = x[margin(x) > 0.1]
    below = probabilities(fit_model(Runs(x, margin(x))), inputs, 0).below
    truth = ndtr(np.log(0.2) / np.hypot(0.5, 0.2))
    assert below.value == pytest.approx(truth, rel=0.5)
    assert holds(below, truth)


def test_a_threshold_out_of_reach_has_a_bound_above_zero():
    inputs = Inputs([uniform(0, 1)] * 2)
    above = probabilities(fitted(lambda x: x.sum(axis=1), inputs, 20), inputs, 3).above
    assert above.lower == above.value == 0
    assert 0 < above.upper < 1e-4


def test_noise_is_part_of_the_output_unless_it_is_left_out():
    inputs, noise = Inputs([normal(0, 1)]), ndtri((np.arange(200) + 0.5) / 200)
    model = fitted(lambda x: x[:, 0] + np.random.default_rng(0).permutation(noise), inputs, 200)
    assert describe(model, inputs).std.value == pytest.approx(2**0.5, rel=0.1)
    assert describe(model, inputs, include_noise=False).std.value == pytest.approx(1, rel=0.15)
    assert probabilities(model, inputs, 3).above.value == pytest.approx(ndtr(-3 / 2**0.5), rel=0.5)
    assert analyse(model, inputs).noise_share == pytest.approx(0.5, abs=0.1)


def test_a_constant_output_has_no_spread_and_no_indices():
    model = fitted(lambda x: np.full(len(x), 2500 / 3), BEAM, 10)
    found = describe(model, BEAM)
    assert (found.mean.value, found.std.upper, found.density) == (2500 / 3, 0, None)
    above, below = probabilities(model, BEAM, 900).above, probabilities(model, BEAM, 800).below
    assert (above.value, below.value) == (0, 0)
    assert (above.upper, below.upper) == pytest.approx([1 - 0.05 ** (1 / 10)] * 2)
    assert analyse(model, BEAM).total is None


def test_a_fixed_input_has_no_share():
    inputs = Inputs([uniform(0, 1), Fixed(7.0), uniform(0, 2)])
    found = analyse(fitted(lambda x: x.sum(axis=1), inputs, 20), inputs)
    np.testing.assert_allclose(found.total.value, [0.2, 0, 0.8], atol=2e-3)
    assert found.main_effects[1].at.tolist() == [7.0]


@pytest.mark.parametrize("factor", [1e-12, 1e8])
def test_units_change_nothing(factor):
    inputs = Inputs([uniform(1.9e11, 2.1e11), uniform(1.7e9, 1.7e9 + 100)])

    def output(x):
        return factor * ((x[:, 0] - 2e11) / 1e10 + 2 * (x[:, 1] - 1.7e9 - 50) / 50)

    model = fitted(output, inputs, 20)
    assert describe(model, inputs).std.value / factor == pytest.approx((5 / 3) ** 0.5, rel=2e-3)
    np.testing.assert_allclose(analyse(model, inputs).first_order.value, [0.2, 0.8], atol=2e-3)


class TestIshigami:
    """With an unused input and an offset of a million."""

    inputs = Inputs([uniform(-np.pi, np.pi)] * 4)
    first_order, total = (0.3139, 0.4424, 0, 0), (0.5576, 0.4424, 0.2437, 0)

    def fitted(self, count, seed):
        x = np.random.default_rng(seed).uniform(-np.pi, np.pi, (count, 4))
        y = 1e6 + np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2
        return fit_model(Runs(x, y))

    def analysed(self, count, seed=0):
        found = analyse(self.fitted(count, seed), self.inputs)
        for each in (found.first_order, found.total):
            assert (
                np.diff([np.zeros(4), each.lower, each.value, each.upper, np.ones(4)], axis=0) >= 0
            ).all()
        assert (found.first_order.value <= found.total.value).all()
        return found

    def test_300_rows_give_the_indices_and_the_main_effects(self):
        found = self.analysed(300)
        np.testing.assert_allclose(found.first_order.value, self.first_order, atol=0.015)
        np.testing.assert_allclose(found.total.value, self.total, atol=0.015)
        assert width(found.total).max() < 0.05
        effect = found.main_effects[1]
        np.testing.assert_allclose(
            effect.estimate.value - 1e6, 7 * np.sin(effect.at) ** 2, atol=0.3
        )

    @pytest.mark.parametrize("seed", range(2))
    def test_30_rows_give_wide_intervals_that_allow_an_input_to_be_unused(self, seed):
        found = self.analysed(30, seed)
        assert found.total.lower[3] == 0
        assert width(found.first_order)[:2].min() > 0.1
        assert width(found.total)[:3].min() > 0.1

    def test_the_models_error_does_not_pass_for_spread_of_the_output(self):
        assert holds(describe(self.fitted(30, seed=1), self.inputs).std, 3.7208)
