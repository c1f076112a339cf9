"""A transform that suits the runs must not give a confident wrong answer beyond them."""

import numpy as np
import pytest

from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions

# All are positive for inputs between 1 and 2, and defined for every input.
FUNCTIONS = {
    "sum": lambda a, b: a + 2 * b,
    "product": lambda a, b: a * b,
    "square": lambda a, b: a**2 * b,
    "cube": lambda a, b: a**3 * b,
    "margin": lambda a, b: 9.5 - a**2 * b,
    "exponential": lambda a, b: np.exp(2 * a) * b,
    "offset exponential": lambda a, b: np.exp(2 * a) * b - 7,
    "wave": lambda a, b: np.sin(a) * b + 0.1 * a,
    "peak": lambda a, b: b / (1 + a**2),
}
NO_TRANSFORMS = FitOptions(output_transform="none", input_transform="none")


def fitted(function, seed=0, options=FitOptions()):  # noqa: B008
    x = np.random.default_rng(seed).uniform(1, 2, size=(30, 2))
    return fit_model(Runs(x, function(*x.T)), options)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", FUNCTIONS)
def test_answers_outside_the_data_are_flagged_and_their_intervals_hold_the_truth(name, seed):
    model = fitted(FUNCTIONS[name], seed)
    x = np.array([[a, 1.5] for a in (-1, -0.3, 0, 0.4, 2.6, 3)] + [[1.5, 0], [1.5, -1], [0, 0]])
    predicted, truth = model.predict(x, level=0.99), FUNCTIONS[name](*x.T)
    assert model.extrapolated(x).all()
    assert np.all((predicted.lower <= truth) & (truth <= predicted.upper))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_just_outside_the_data_transforms_cost_no_accuracy(name):
    x = np.array([[0.85, 1.5], [2.15, 1.5], [1.5, 0.85], [0.9, 0.9], [2.1, 2.1]])
    truth = FUNCTIONS[name](*x.T)
    default, plain = fitted(FUNCTIONS[name]), fitted(FUNCTIONS[name], options=NO_TRANSFORMS)
    errors = [np.linalg.norm(each.mean(x) - truth) for each in (default, plain)]
    assert errors[0] < 2 * errors[1] + 1e-3 * np.std(truth)


@pytest.mark.parametrize("name", ["product", "cube", "offset exponential"])
def test_an_output_that_was_always_positive_may_be_negative(name):
    assert fitted(FUNCTIONS[name]).predict(np.array([[-0.5, 1.5]])).lower[0] < 0


@pytest.mark.parametrize("options", [FitOptions(), FitOptions("auto", "linear", "log", "log")])
@pytest.mark.parametrize("name", ["cube", "margin", "exponential"])
def test_every_finite_query_has_a_finite_answer(name, options):
    values = [0, -1, 1e-300, 1e6, -1e30, 1.7e308, -1.7e308]
    x = np.array([[a, b] for a in values for b in (1.5, *values)])
    model = fitted(FUNCTIONS[name], options=options)
    predicted = model.predict(x)
    assert np.isfinite(list(vars(predicted).values())).all()
    assert np.isfinite(model.gradient(x)).all()
    assert np.isfinite(model.covariance(x)).all()
    assert np.all(predicted.lower <= predicted.upper)


def test_a_plateau_at_zero_does_not_lure_the_fit_into_an_explosive_log():
    random = np.random.default_rng(0)
    x, test = random.uniform(size=(40, 3)), random.uniform(size=(500, 3))
    y, truth = (np.exp(each.sum(axis=1)) * (each[:, :2] < 0.6).all(axis=1) for each in (x, test))
    errors = fit_model(Runs(x, y)).mean(test) - truth
    assert np.sqrt(np.mean(errors**2)) < np.std(truth)


def test_a_fitted_log_leaves_room_for_the_tail_of_a_normal_input():
    x = np.random.default_rng(0).normal(size=(60, 1))
    model = fit_model(Runs(x, np.log(x[:, 0] - x.min() + 0.01)))
    origins = [each.hyperparameters.input_transforms[0].name for each in model.processes]
    fourth_lowest = np.sort(x[:, 0])[3]
    assert any(each != "none" for each in origins)
    assert all(each == "none" or each.origin < 2 * x.min() - fourth_lowest for each in origins)
