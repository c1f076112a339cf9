import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from gpserve_engine.data import beam
from gpserve_engine.data.runs import Runs
from gpserve_engine.diagnostics.hyperparameters import likelihood_surface, unit_factors
from gpserve_engine.diagnostics.sections import ranked_inputs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions


def test_the_likelihood_surface_agrees_with_scikit_learn_and_finds_its_minimum():
    x = beam.tutorial_points(42, 80)
    y = beam.evaluate(x)["tip_deflection"]
    off_the_minimum = (2.0, 5.0, 6.33193)
    options = FitOptions(
        "matern52", "zero", "none", "none", "none", 1.0, off_the_minimum, nugget=1e-6
    )
    surface = likelihood_surface(fit_model(Runs(x, y), options), [1, 0])
    kernel = Matern([surface.scales[1][25], surface.scales[0][9], 6.33193], nu=2.5)
    oracle = GaussianProcessRegressor(kernel, alpha=1e-6, optimizer=None).fit(x, y)
    assert surface.values[25, 9] == pytest.approx(-oracle.log_marginal_likelihood_value_)
    assert surface.fitted.tolist() == [5, 2]
    assert surface.minimum == pytest.approx([3.71794, 3.14636], rel=1e-2)
    assert surface.at_minimum == pytest.approx(179.232, abs=0.01)


def test_inputs_are_ranked_by_effect_whatever_their_units_and_the_trend():
    u = np.random.default_rng(0).uniform(size=(50, 4))
    y = 0.3 * np.sin(6 * u[:, 0]) + 10 * u[:, 2]
    x = u * [1e-3, 1, 1e6, 0]
    options = FitOptions("matern52", "linear", "none", "none")
    assert ranked_inputs(fit_model(Runs(x, y), options)) == [2, 0, 1]


def test_a_length_scale_under_a_log_is_a_share_of_the_median():
    x = np.geomspace(1, 1e4, 9)[:, None]
    model = fit_model(Runs(x, np.sin(np.log(x[:, 0]))), FitOptions(input_transform="log"))
    assert unit_factors(model) == pytest.approx([100])


def test_a_large_fit_shows_its_likelihood_on_some_rows(monkeypatch):
    monkeypatch.setattr("gpserve_engine.diagnostics.hyperparameters.LIKELIHOOD_ROWS", 20)
    x = np.linspace(0, 1, 40)[:, None]
    options = FitOptions("matern52", "constant", "none", "none", "none")
    surface = likelihood_surface(fit_model(Runs(x, np.sin(9 * x[:, 0])), options), [0])
    assert (surface.rows, surface.values.shape) == (20, (41,))
    assert surface.at_minimum <= surface.values.min()
