"""gpserve's fit as a scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "gpserve.sklearn needs scikit-learn 1.6 or later: pip install 'scikit-learn>=1.6'. "
        "gpserve.fit works without it."
    ) from error

from gpserve.errors import ServiceError
from gpserve.local.declaring import Variables
from gpserve.local.fitting import fit
from gpserve_engine.fitting.checks import FEWEST_ROWS


@dataclass(eq=False, repr=False, kw_only=True)
class Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A Gaussian process that chooses its kernel, transforms and noise, and needs no scaling.

    >>> mean, std = Regressor().fit(X, y).predict(X_new, return_std=True)

    The parameters are those of `gpserve.fit`. `model_` is what that gives, with its validation,
    statistics, figures and `save`.
    """

    inputs: Variables | None = None
    outputs: Variables | None = None
    kernel: str = "auto"
    trend: str = "auto"
    output_transform: Any = "auto"
    input_transform: Any = "auto"
    noise: str | float = "auto"
    variance: float | None = None
    length_scales: Sequence[float] | None = None
    initial_length_scales: Sequence[float] | None = None
    length_scale_bounds: Sequence[float] | None = None
    nugget: float | None = None
    calibrate: bool = True
    outliers: str = "auto"
    approximation: str = "auto"
    restarts: int | None = None
    seed: int | None = None

    def fit(self, X: ArrayLike, y: Any, y_std: ArrayLike | None = None) -> Self:
        """`y_std` is the known noise of each value of y."""
        rules = {"multi_output": True, "y_numeric": True, "ensure_min_samples": FEWEST_ROWS}
        outputs = getattr(y, "columns", [getattr(y, "name", None)])
        x, y = validate_data(self, X, y, dtype=np.float64, **rules)
        shape, inputs = y.shape[1:], getattr(self, "feature_names_in_", ())
        is_named = all(isinstance(name, str) and name not in inputs for name in outputs)
        if is_named and self.outputs is None:  # which go by place, as the predictions do
            y = dict(zip(outputs, y.reshape(len(y), -1).T, strict=True))
        try:
            model = fit(self._named(x), y, y_std=y_std, **self.get_params())
        except ServiceError as error:
            raise ValueError(str(error)) from error
        for name, report in model.report.outputs.items():
            if report.error:  # the predictions would lack its column
                raise ValueError(f"Output {name!r} cannot be fitted. {report.error}")
        self.model_, self._y_shape = model, shape
        return self

    def predict(self, X: ArrayLike, return_std: bool = False, return_cov: bool = False) -> Any:
        """The mean, in the shape of y; and its std, or its covariance (n, n[, outputs]).

        Both cover the noise of a new run.
        """
        check_is_fitted(self, "model_")
        if return_std and return_cov:
            raise ValueError("Ask for return_std or for return_cov, and not for both.")
        x = self._named(validate_data(self, X, dtype=np.float64, reset=False))
        found = self.model_.predict(
            x,
            mean_only=not (return_std or return_cov),
            include=["covariance"] if return_cov else [],
        )
        mean = found.mean.reshape(-1, *self._y_shape)
        if return_cov:
            each = [output["covariance"] for output in found.arrays().values()]
            return mean, np.stack(each, axis=-1).reshape(len(mean), *mean.shape)
        return (mean, found.std.reshape(mean.shape)) if return_std else mean

    def _named(self, x: Any) -> Any:
        names = getattr(self, "feature_names_in_", None)
        return x if names is None else dict(zip(names, x.T, strict=True))
