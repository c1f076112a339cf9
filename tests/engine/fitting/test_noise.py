"""Noise that varies with the inputs, intervals at every level, and refits."""

import numpy as np
import pytest
from scipy.special import ndtr

from gpserve_engine.data.runs import Runs
from gpserve_engine.diagnostics.validation import hold_out, measure
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.refit import condition
from gpserve_engine.uq.reliability import probabilities
from harness.studies import coverage, cube, fitted, points, smooth


def mean(a, b):
    return np.sin(5 * a) + b


def scatter(a, b):
    return 0.02 + 0.5 * a**3


def noisy(x, seed):
    return mean(*x.T) + scatter(*x.T) * np.random.default_rng(seed).normal(size=len(x))


TEST = points(3_000, 2)
MANY = points(400_000, 2)
TAIL = np.mean(ndtr((-1.5 - mean(*MANY.T)) / scatter(*MANY.T)))  # the chance of a run below -1.5
DESIGNS = {"repeats": np.repeat(points(30, 2), 8, axis=0), "single runs": points(240, 2)}


@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize("x", DESIGNS.values(), ids=DESIGNS)
def test_varying_noise_is_learned(x, stated):
    model = fitted(x, noisy(x, 0), scatter(*x.T) if stated else None)
    for part in (TEST[TEST[:, 0] < 0.3], TEST[TEST[:, 0] > 0.7]):
        assert coverage(model, noisy(part, 1), part) >= 0.9
        assert np.median(model.predict(part).std / scatter(*part.T)) < 2
    assert probabilities(model, cube(2), -1.5).below.value == pytest.approx(TAIL, rel=0.7)


UNSURE = pytest.mark.xfail(strict=True, reason="30 sites leave the noisy corner's mean in doubt")


@pytest.mark.parametrize(
    ("design", "stated"),
    [
        pytest.param("repeats", False, marks=UNSURE),
        ("repeats", True),
        ("single runs", False),
        ("single runs", True),
    ],
)
def test_a_tail_that_only_noise_reaches_goes_with_the_noise(design, stated):
    x = DESIGNS[design]
    model = fitted(x, noisy(x, 0), scatter(*x.T) if stated else None)
    assert probabilities(model, cube(2), -1.5, include_noise=False).below.value < TAIL / 5


def test_a_test_runs_own_y_std_is_not_counted_twice():
    x = DESIGNS["single runs"]
    model = fitted(x, noisy(x, 0), scatter(*x.T))
    held = hold_out(model, Runs(TEST, noisy(TEST, 1), scatter(*TEST.T)))
    assert measure(held).coverage_2sigma == pytest.approx(0.954, abs=0.02)


def test_even_noise_stays_even_unless_asked():
    x = points(150, 2)
    y = mean(*x.T) + np.random.default_rng(0).normal(0, 0.1, 150)
    assert not any("is learned" in each for each in fitted(x, y).explanation)
    asked = fitted(x, y, noise="varying")
    assert "learned from the runs' scatter" in asked.explanation[0]
    assert asked.noise_std(TEST, asked.mean(TEST)) == pytest.approx(0.1, rel=0.4)


@pytest.mark.parametrize("noise", [0, 0.5])
def test_intervals_are_honest_at_every_level(noise):
    def output(x, seed):
        rough = smooth(*x.T) + np.sin(7 * x[:, 1] * x[:, 2])
        return rough + np.random.default_rng(seed).normal(0, noise, len(x))

    test = points(1_000)
    models = [fitted(x, output(x, k)) for k in range(8) for x in [points(70, seed=k)]]
    for level, slack in [(0.2, 0.06), (0.5, 0.1), (0.8, 0.1), (0.99, 0.012)]:
        held = np.mean([coverage(each, output(test, 99), test, level) for each in models])
        assert held == pytest.approx(level, abs=slack)


def test_a_refit_refuses_a_run_that_its_declared_log_rules_out():
    x = points(21, 1)
    model = fitted(x[:20], np.exp(3 * x[:20, 0]), output_transform="log")
    with pytest.raises(EngineError, match=r"row 20 has -0\.1"):
        condition(model, Runs(x, np.append(np.exp(3 * x[:20, 0]), -0.1)))


def test_new_rows_that_surprise_a_refit_widen_its_std():
    def output(a):
        return np.where(a > 0, np.exp(3 * a) - 2, 3 * a - 1)

    x = np.vstack([points(20, 1), -points(10, 1)])
    model = condition(fitted(x[:20], output), Runs(x, output(*x.T)))
    assert coverage(model, output, -points(300, 1)) > 0.88


def test_few_noisy_runs_give_statistics_the_noise_that_predictions_have():
    x = points(14, 2, seed=3)
    model = fitted(x, mean(*x.T) + np.random.default_rng(3).normal(0, 0.3, 14), noise="fit")
    draw = model.ensemble(TEST, np.random.default_rng(0))
    added = draw(TEST[:1], np.ones(1)) - draw(TEST[:1])
    assert np.median(added) == pytest.approx(
        model.noise_std(TEST[:1], model.mean(TEST[:1])), rel=0.25
    )


def test_repeats_do_not_pay_for_a_linear_trend():
    for seed in range(6):
        x = np.repeat(points(4, seed=seed), 6, axis=0)
        y = smooth(*x.T) + 0.01 * np.random.default_rng(seed).normal(size=len(x))
        assert {each.hyperparameters.trend for each in fitted(x, y).processes} == {"constant"}
