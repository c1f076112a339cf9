"""A surrogate in the calling process.

Each method imports its use case when it is first called, so that predicting waits for none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveFloat

from gpserve.client.arrays import OutputPrediction, Predictions
from gpserve.client.resources import File, listed
from gpserve.client.rows import Rows, to_points
from gpserve.errors import InvalidError
from gpserve.formats.archive import Archive, Manifest, write_archive
from gpserve.formats.export import FORMATS, export
from gpserve.local import summary
from gpserve.local.context import LocalContext, answer
from gpserve.local.files import write_whole
from gpserve.local.requests import as_request
from gpserve.schemas.base import Request
from gpserve.schemas.figures import Format
from gpserve.schemas.fits import Fit
from gpserve.schemas.inferences import Inference, Measurement, NewInference
from gpserve.schemas.learning_curves import LearningCurves
from gpserve.schemas.optimum import NewOptimum, Optimum
from gpserve.schemas.statistics import Sensitivity, Statistics, StatisticsRequest
from gpserve.schemas.surrogates import Surrogate
from gpserve.schemas.validation import Metric, Validation
from gpserve.settings import Limits

_QUICK_SECONDS = 2  # a fit that took longer is not validated just to be shown


class LocalSurrogate:
    """One fit of a surrogate. Its methods are the client's without the name, and answer the same.

    Each analysis is done once, and kept for as long as this object is.
    """

    def __init__(self, archive: Archive, fit: int, limits: Limits) -> None:
        self.definition = archive.manifest.definition
        self.fit = fit
        self.fitted = archive.fitted(fit, limits)
        self._archive, self._limits = archive, limits
        self._validation: Validation | None = None

    @cached_property
    def _context(self) -> LocalContext:
        return LocalContext.of(self._archive, self.fit, self._limits)

    @property
    def surrogate(self) -> Surrogate:
        """As a service describes it, with the number of its runs."""
        return self._context.surrogate

    @property
    def report(self) -> Fit:
        """What was chosen for each output and why, with any warnings."""
        return self._context.fit

    def predict(
        self,
        x: Rows,
        *,
        level: float = 0.95,
        include_noise: bool = True,
        include: Sequence[Literal["gradient", "covariance"]] = (),
        mean_only: bool = False,
        outputs: Sequence[str] | None = None,
    ) -> Predictions:
        """At rows in the order of the inputs, or at a data frame whose columns are in any."""
        points = to_points(x, self.definition)
        fitted = self.fitted.only(listed(outputs) if outputs else None)
        fitted.require_levels(self.definition, points)
        if not 0 < level < 1:
            raise InvalidError(f"level is {level}. It must be between 0 and 1, such as 0.95.")
        if not set(include) <= {"gradient", "covariance"}:
            raise InvalidError("include is a list that may hold 'gradient' and 'covariance'.")
        found = fitted.predict(
            points, level=level, include_noise=include_noise, include=include, mean_only=mean_only
        )
        by_output = {name: OutputPrediction(**arrays) for name, arrays in found.items()}
        return Predictions(self.fit, fitted.extrapolated(points), by_output)

    def validation(self, *, output: str | None = None) -> Validation:
        """How far the fit can be trusted: a verdict for each output, and the figures behind it."""
        from gpserve.usecases.validation import validate

        found = answer(validate(self._context, output))
        self._validation = found if output is None else self._validation
        return found

    def learning_curve(
        self,
        *,
        output: str | None = None,
        target: float | None = None,
        metric: Metric = "relative_l2",
    ) -> LearningCurves:
        """Whether more runs would help, and about how many the `target` error takes."""
        from gpserve.usecases.learning_curves import curves

        asked = as_request(_CurveOptions, target=target, metric=metric)
        return answer(curves(self._context, output, asked.metric, asked.target))

    def statistics(self, *, quantiles: Sequence[float] | None = None, **options: Any) -> Statistics:
        """What the outputs do when the inputs follow their distributions.

        Takes `output`, `threshold`, `include_noise`, `pointwise` and `seed`. `inputs`, a
        distribution by name, and `correlations` replace those declared, for this answer only.
        """
        from gpserve.usecases.statistics import statistics

        asked = as_request(StatisticsRequest, **{"quantile": quantiles} | options)
        return answer(statistics(self._context, asked))

    def sensitivity(self, *, output: str | None = None, seed: int = 0) -> Sensitivity:
        """Sobol indices, or Shapley effects if inputs are correlated; and main effects."""
        from gpserve.usecases.statistics import sensitivity

        asked = as_request(StatisticsRequest, output=output, seed=seed)
        return answer(sensitivity(self._context, asked.output, asked.seed))

    def optimum(self, objectives: Sequence[Mapping[str, Any]], **options: Any) -> Optimum:
        """The best design by the fit, or the Pareto set of several objectives.

        Takes `constraints`, `uncertain`, `keep_relations`, `count` and `seed`.
        """
        from gpserve.usecases.optimum import optimum

        asked = as_request(NewOptimum, objectives=objectives, **options)
        return Optimum.model_validate_json(answer(optimum(self._context, asked)).content)

    def infer(
        self,
        measurements: Sequence[Measurement | Mapping[str, Any]] | Measurement | Mapping[str, Any],
        **options: Any,
    ) -> Inference:
        """The posterior of the inputs that no measurement gives. Takes `discrepancy` and `seed`."""
        from gpserve.usecases.inferences import infer

        seen = list(measurements) if isinstance(measurements, Sequence) else [measurements]
        asked = as_request(NewInference, measurements=seen, **options)
        return Inference.model_validate_json(answer(infer(self._context, asked)).content)

    def figure(self, figure: str, format: Format = "png", **options: Any) -> bytes:
        """The bytes of a figure such as "predictions", which a notebook shows.

        Takes `output`, `inputs`, `nominal`, `point`, `source`, `threshold`, `overrides`, `seed`
        and `answer`.
        """
        from gpserve.local.figures import draw

        return draw(self._context, figure, format, options)

    def save(self, path: File) -> None:
        """Write an archive, with every run and fit, for `gpserve.load` or for a service."""
        if Path(path).suffix.lower()[1:] in FORMATS:
            raise ValueError(f"save writes an archive, such as model.zip. For {path}, use export.")
        archive = self._archive
        manifest = Manifest(  # in today's format, whichever it was read in
            definition=self.definition,
            default_fit=archive.manifest.default_fit if archive.served() == self.fit else self.fit,
            revision=archive.manifest.revision,
        )
        write_whole(path, write_archive(replace(archive, manifest=manifest)))

    def export(self, path: File) -> None:
        """Write the model in the format that the suffix names, such as .onnx or .c."""
        if (suffix := Path(path).suffix.lower()[1:]) == "zip":
            return self.save(path)
        if suffix not in FORMATS:
            raise ValueError(f"The file must end in .zip, .{', .'.join(FORMATS)}.")
        content = export(suffix, self.definition, self.fitted, self.fit, self._limits)
        return write_whole(path, content)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the stored form of the models, and none of the engine's classes."""
        return LocalSurrogate, (self._archive, self.fit, self._limits)

    def __repr__(self) -> str:
        return summary.as_text(self._context, self._validation)

    def __str__(self) -> str:
        return summary.as_text(self._context, self._validation_if_quick())

    def _repr_html_(self) -> str:
        return summary.as_html(self._context, self._validation_if_quick())

    def _validation_if_quick(self) -> Validation | None:
        is_quick = (self.report.seconds or 0) < _QUICK_SECONDS
        return self.validation() if is_quick else self._validation


class _CurveOptions(Request):
    target: PositiveFloat | None = None
    metric: Metric
