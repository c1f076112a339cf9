"""What to run next: each strategy does its job, and none wastes a run."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.spatial.distance import cdist, pdist
from scipy.special import ndtr
from scipy.stats import norm

from gpserve_engine.data import beam
from gpserve_engine.data.distributions import Inputs, sobol_scores
from gpserve_engine.data.marginals import Fixed, loguniform, normal, uniform
from gpserve_engine.data.runs import Runs
from gpserve_engine.design.matching import match, tolerances
from gpserve_engine.design.pareto import log_standard_improvement
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.design.space_filling import space_filling
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import condition
from gpserve_engine.uq.reliability import probabilities
from harness.studies import (
    expected_improvement,
    integrated_variance,
    near_threshold,
    pivoted_cholesky,
)

SQUARE = Inputs([uniform(0, 1)] * 2)
STRATEGIES = {
    "sobol": lambda model, where, count: space_filling(where, count, "sobol", 0),
    "latin_hypercube": lambda model, where, count: space_filling(
        where, count, "latin_hypercube", 0
    ),
    "random": lambda model, where, count: space_filling(where, count, "random", 0),
    "ivar": lambda model, where, count: integrated_variance([model], where, count, 0),
    "cholesky": lambda model, where, count: pivoted_cholesky([model], where, count, 0),
    "minimise": lambda model, where, count: expected_improvement(model, where, count, -1, 0),
    "maximise": lambda model, where, count: expected_improvement(model, where, count, 1, 0),
    "threshold": lambda model, where, count: near_threshold(model, where, count, 0.0, 0),
}


def region(inputs, succeeded=(), failed=(), pending=()):
    parts = (np.reshape(each, (-1, len(inputs))) for each in (succeeded, failed, pending, ()))
    return DesignRegion(inputs, *parts)


def grow(simulator, inputs, strategy, start, batches, size=5):
    x = start
    for _ in range(batches):
        model = fit_model(Runs(x, simulator(x)))
        x = np.vstack([x, STRATEGIES[strategy](model, region(inputs, x), size)])
    return fit_model(Runs(x, simulator(x)))


def wave(x):
    return np.sin(4 * x[:, 0]) + 2 * x[:, 0] - np.cos(3 * x[:, 1]) - 1


@pytest.fixture(scope="module")
def model():
    x = np.random.default_rng(0).random((15, 2))
    return fit_model(Runs(x, wave(x)))


@pytest.mark.parametrize("design", ["sobol", "latin_hypercube"])
def test_a_design_puts_one_point_in_each_equally_likely_slice(design):
    x = space_filling(region(Inputs([normal(5, 2), loguniform(1, 1e4)])), 16, design, seed=3)
    for shares in (ndtr((x[:, 0] - 5) / 2), np.log10(x[:, 1]) / 4):
        assert sorted((16 * shares).astype(int)) == list(range(16))


def test_sobol_batches_continue_one_sequence():
    first = space_filling(region(SQUARE), 5, "sobol", 0)
    second = space_filling(region(SQUARE, first[:2], pending=first[2:]), 11, "sobol", 0)
    whole = space_filling(region(SQUARE), 16, "sobol", 0)
    np.testing.assert_array_equal(np.vstack([first, second]), whole)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_batches_keep_away_from_each_other_and_from_runs(model, strategy):
    suggest, runs = STRATEGIES[strategy], model.runs.x
    first = suggest(model, region(SQUARE, runs), 5)
    second = suggest(model, region(SQUARE, runs, pending=first), 5)
    both = np.vstack([first, second])
    np.testing.assert_array_equal(first, suggest(model, region(SQUARE, runs), 5))
    assert pdist(both).min() > (0.001 if strategy in ("random", "latin_hypercube") else 0.019)
    assert cdist(both, runs).min() > 1e-4
    assert ((both >= 0) & (both <= 1)).all()


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_region_where_runs_fail_is_avoided(strategy):
    """The maximum lies there, and so does most of the variance."""
    inputs, x = Inputs([uniform(0, 1)] * 4), np.random.default_rng(1).random((40, 4))
    failed = x[:, 0] > 0.8
    model = fit_model(Runs(x[~failed], 3 * x[~failed, 0] + wave(x[~failed])))
    points = STRATEGIES[strategy](model, region(inputs, x[~failed], x[failed]), 10)
    assert points[:, 0].max() < x[failed, 0].min()


def test_failures_with_no_pattern_close_off_little():
    x = np.random.default_rng(0).random((60, 2))
    grid = np.random.default_rng(1).random((1_000, 2))
    assert region(SQUARE, x[4:], x[:4]).is_safe(grid).mean() > 0.7


def test_too_many_points_for_the_room_are_refused():
    x = np.linspace(0, 1, 30)[:, None] + 5
    with pytest.raises(EngineError, match="no room for 3 more"):
        space_filling(region(Inputs([uniform(4, 5)]), x[15:], x[:15]), 3, "sobol", 0)


def test_ivar_takes_the_point_that_a_search_by_refitting_finds():
    inputs, x = Inputs([uniform(0, 1)]), np.array([[0.0], [0.1], [0.25], [0.8], [1.0]])
    options = FitOptions("matern52", "constant", "none", "none", "none", length_scales=(0.2,))
    model, grid = fit_model(Runs(x, np.sin(5 * x[:, 0])), options), np.linspace(0, 1, 201)[:, None]

    def variance_after(point):
        runs = Runs(np.vstack([x, point]), np.append(model.runs.y, model.mean(point[None])))
        return np.mean(condition(model, runs).predict(grid).std ** 2)

    best = min(grid[1::2], key=variance_after)
    assert integrated_variance([model], region(inputs, x), 1, 0)[0] == pytest.approx(best, abs=0.02)


def test_cholesky_takes_the_largest_variance_times_density():
    inputs, x = Inputs([normal(0, 1)]), np.array([[-1.5], [-0.5], [0.0], [2.0]])
    options = FitOptions("matern52", "constant", "none", "none", "none", length_scales=(1.0,))
    model, grid = fit_model(Runs(x, np.sin(x[:, 0])), options), np.linspace(-4, 4, 801)[:, None]
    best = grid[np.argmax(model.predict(grid).std ** 2 * norm.pdf(grid[:, 0]))]
    assert pivoted_cholesky([model], region(inputs, x), 1, 0)[0] == pytest.approx(best, abs=0.03)


def test_ivar_serves_the_output_that_needs_it_whatever_its_units():
    x = np.random.default_rng(0).random((12, 2))
    known, rough = fit_model(Runs(x, 1e9 * x[:, 0])), fit_model(Runs(x, 1e-9 * wave(2 * x)))
    constant = fit_model(Runs(x, np.ones(12)))
    together = integrated_variance([known, constant, rough], region(SQUARE, x), 3, 0)
    np.testing.assert_allclose(together, integrated_variance([rough], region(SQUARE, x), 3, 0))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_constant_output_and_a_fixed_input_are_no_obstacle(strategy):
    inputs = Inputs([uniform(0, 1), Fixed(2.0)])
    x = space_filling(region(inputs), 6, "sobol", 0)
    points = STRATEGIES[strategy](fit_model(Runs(x, np.ones(6))), region(inputs, x), 4)
    assert len(set(points[:, 0]) - set(x[:, 0])) == 4
    assert (points[:, 1] == 2).all()


@pytest.mark.parametrize("z", [3, 0, -0.99, -1.01, -8, -200])
def test_log_improvement_equals_its_integral(z):
    scaled, _ = quad(lambda gain: gain * np.exp(gain * z - gain**2 / 2), 0, 30 / max(-z, 1))
    assert log_standard_improvement(np.array(z)) == pytest.approx(np.log(scaled) + norm.logpdf(z))


def test_ivar_beats_random_runs_on_the_beam():
    def tip(x):
        return beam.evaluate(x)["tip_deflection"]

    inputs, test = Inputs([normal(0, 1)] * 3), beam.tutorial_points(123, 2_000)
    x = space_filling(region(inputs), 30, "random", 0)
    models = grow(tip, inputs, "ivar", x[:10], batches=4), fit_model(Runs(x, tip(x)))
    chosen, random = (np.linalg.norm(each.mean(test) - tip(test)) for each in models)
    assert chosen < 0.7 * random


@pytest.mark.parametrize(("strategy", "sign"), [("minimise", 1), ("maximise", -1)])
def test_branins_optimum_is_found_in_35_runs(strategy, sign):
    def branin(x):
        a, b = x.T
        valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
        return sign * (valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10)

    inputs = Inputs([uniform(-5, 10), uniform(0, 15)])
    model = grow(branin, inputs, strategy, space_filling(region(inputs), 10, "sobol", 0), 5)
    assert (sign * model.runs.y).min() < 0.397887 + 0.01


def test_the_four_branch_systems_failure_probability_in_100_runs():
    def system(x):
        along, across = np.abs(x[:, 0] + x[:, 1]), np.abs(x[:, 0] - x[:, 1])
        return np.minimum(3 + 0.1 * across**2 - along / 2**0.5, 6 / 2**0.5 - across)

    inputs = Inputs([normal(0, 1)] * 2)
    start = space_filling(region(inputs), 20, "sobol", 0)
    model = grow(system, inputs, "threshold", start, batches=8, size=10)
    truth = np.mean(system(sobol_scores(2**20, 2, np.random.default_rng(0))) < 0)
    assert probabilities(model, inputs, 0).below.value == pytest.approx(truth, rel=0.05)


class TestMatching:
    inputs = Inputs([uniform(1.9e11, 2.1e11), loguniform(1e-3, 1), normal(0, 1), Fixed(1 / 3)])
    points = space_filling(region(inputs), 50, "sobol", 0)

    def matched(self, runs, first=0):
        tolerance = tolerances(self.inputs, self.points)
        return match(self.points, tolerance, runs, np.full(50, first), np.zeros(runs.shape[1]))

    @pytest.mark.parametrize("form", ["{!r}", "{:.6e}", "{:.4f}", "{:.3g}"])
    def test_a_rounded_run_reports_its_point(self, form):
        runs = np.array([[float(form.format(v)) for v in row] for row in self.points.tolist()])
        assert self.matched(runs[::-1]) == {k: 49 - k for k in range(50)}

    def test_so_does_one_in_single_precision(self):
        assert len(self.matched(self.points.astype(np.float32).astype(float))) == 50

    def test_a_run_close_by_is_another_run(self):
        assert self.matched(self.points + np.array([0, 0, 0.01, 0])) == {}

    def test_an_earlier_run_reports_nothing(self):
        assert self.matched(self.points, first=48) == {48: 48, 49: 49}

    def test_one_run_reports_one_point(self):
        points = np.array([[0.5004], [0.5001]])
        tolerance = tolerances(Inputs([uniform(0, 1)]), points)
        assert match(points, tolerance, np.array([[0.5]]), np.zeros(2, int), np.zeros(1)) == {1: 0}
