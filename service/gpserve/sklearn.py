"""gpserve's fit as a scikit-learn estimator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
from gpserve.local.declaring import Variables, names_of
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
        labels = list(getattr(y, "columns", [getattr(y, "name", None)]))
        x, y = validate_data(self, X, y, dtype=np.float64, **rules)
        shape, inputs = y.shape[1:], getattr(self, "feature_names_in_", ())
        with _as_value_error():
            names = {name for name in labels if isinstance(name, str) and name not in inputs}
            if len(names) == len(labels) and names >= set(names_of(self.outputs)):
                y = dict(zip(labels, y.reshape(len(y), -1).T, strict=True))
                if isinstance(self.outputs, list | tuple) and names_of(self.outputs) != labels:
                    raise ValueError(f"outputs must list the columns of y in order: {labels}.")
            model = fit(self._named(x), y, y_std=y_std, **self.get_params())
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
        with _as_value_error():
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


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        raise ValueError(str(error)) from error
