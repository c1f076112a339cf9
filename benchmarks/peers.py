"""The peers' fits, each set up as a careful user would: scaled inputs, one scale per input."""

import warnings
from collections.abc import Callable

import numpy as np
import pylibkriging
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model

Predictor = Callable[[Floats], tuple[Floats, Floats]]  # points to means and stds


def gpserve(x: Floats, y: Floats) -> Predictor:
    model = fit_model(Runs(x, y))

    def predict(points: Floats) -> tuple[Floats, Floats]:
        predicted = model.predict(points)
        return predicted.mean, predicted.std

    return predict


def scikit_learn(x: Floats, y: Floats, *, smooth: bool = False, noisy: bool = False) -> Predictor:
    """Matern 5/2, or the squared exponential if `smooth`, from three starts."""
    centre, spread, scales = x.mean(axis=0), x.std(axis=0), np.ones(x.shape[1])
    kernel = ConstantKernel() * (RBF(scales) if smooth else Matern(scales, nu=2.5))
    if noisy:
        kernel += WhiteKernel(0.01)
    model = GaussianProcessRegressor(
        kernel, normalize_y=True, n_restarts_optimizer=2, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):
        model.fit((x - centre) / spread, y)

    def predict(points: Floats) -> tuple[Floats, Floats]:
        with warnings.catch_warnings(action="ignore"):
            return model.predict((points - centre) / spread, return_std=True)

    return predict


def libkriging(x: Floats, y: Floats) -> Predictor:
    """Matern 5/2 with a constant trend, from one start."""
    model = pylibkriging.Kriging(y, np.asfortranarray(x), "matern5_2", normalize=True)

    def predict(points: Floats) -> tuple[Floats, Floats]:
        mean, std, *_ = model.predict(np.asfortranarray(points), True, False, False)
        return mean.ravel(), std.ravel()

    return predict
