"""The regressor among scikit-learn's own tools."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from gpserve.schemas.fits import Options
from gpserve.sklearn import Regressor

# The checks are of the interface, so most of the search is spared.
QUICK = {"kernel": "matern52", "trend": "constant", "noise": "fit", "restarts": 0}
QUICK |= {"input_transform": "none", "output_transform": "none", "calibrate": False}
X, NEW = np.split(np.random.default_rng(0).uniform(size=(34, 2)), [30])
Y = np.c_[np.sin(3 * X[:, 0]) + X[:, 1], X[:, 0] * X[:, 1]]


@parametrize_with_checks([Regressor(**QUICK)])
def test_it_passes_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one of them is skipped
    check(estimator)


def test_it_has_every_option_of_a_fit_with_its_default():
    assert Regressor().get_params() == {"inputs": None, "outputs": None, **dict(Options())}


def test_it_keeps_the_names_of_features():
    frame = pd.DataFrame(X, columns=["load", "span"])

    check_dataframe_column_names_consistency("Regressor", Regressor(**QUICK))
    fitted = Regressor(inputs=["span", "load"], **QUICK).fit(frame, pd.Series(Y[:, 0], name="sag"))

    assert fitted.model_.definition.names == ("span", "load", "sag")
    assert fitted.score(frame, Y[:, 0]) > 0.99


def test_what_is_declared_of_an_output_goes_to_the_column_of_that_name():
    y = pd.DataFrame(Y, columns=["sag", "mass"])

    fitted = Regressor(outputs={"mass": {"unit": "kg"}, "sag": {}}, **QUICK).fit(X, y)

    assert [each.unit for each in fitted.model_.definition.outputs] == [None, "kg"]
    with pytest.raises(ValueError, match="in order"):
        Regressor(outputs=["mass", "sag"]).fit(X, y)


def test_a_level_that_it_never_saw_is_a_value_error():
    regressor = Regressor(inputs={"x2": {"type": "categorical"}}, **QUICK)

    with pytest.raises(ValueError, match="levels '4', '8'"):
        regressor.fit(np.c_[X[:, 0], [4, 8] * 15], Y[:, 0]).predict([[0.5, 6]])


def test_it_works_in_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(), Regressor())
    search = GridSearchCV(Regressor(**QUICK), {"noise": np.array([3.0, 1e-3])}, cv=2)

    assert cross_val_score(pipeline, X, Y[:, 0], cv=2).min() > 0.99
    assert search.fit(X, Y[:, 0]).best_params_ == {"noise": 1e-3}


@pytest.mark.parametrize("y", [Y[:, 0], Y], ids=["one output", "two"])
@pytest.mark.parametrize("spread", ["return_std", "return_cov"])
def test_given_its_hyperparameters_it_is_scikit_learns_process(y, spread):
    given = {"trend": "zero", "noise": "none", "variance": 2, "length_scales": (0.5, 0.7)}
    kernel = ConstantKernel(2) * Matern([0.5, 0.7], nu=2.5)
    theirs = GaussianProcessRegressor(kernel, optimizer=None).fit(X, y)

    ours = Regressor(**QUICK | given).fit(X, y)

    for one, other in zip(*(m.predict(NEW, **{spread: True}) for m in (ours, theirs)), strict=True):
        assert_allclose(one, other, rtol=1e-4, atol=1e-8, strict=True)


def test_a_bad_option_is_a_value_error():
    with pytest.raises(ValueError, match="kernel"):
        Regressor(kernel="rbf").fit(X, Y)
