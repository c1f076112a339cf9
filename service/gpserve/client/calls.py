"""The calls that use a fit, on top of those that make one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gpserve.client.connection import given
from gpserve.client.predictions import Predicting
from gpserve.client.resources import File, path_of
from gpserve.formats.export import FORMATS
from gpserve.schemas.base import to_json
from gpserve.schemas.correlations import Correlation
from gpserve.schemas.distributions import Distribution
from gpserve.schemas.figures import Format
from gpserve.schemas.learning_curves import LearningCurves
from gpserve.schemas.statistics import Sensitivity, Statistics
from gpserve.schemas.surrogates import Surrogate
from gpserve.schemas.validation import Metric, Source, Validation


class Calls(Predicting):
    """The part of `Client` that uses a fit, and moves models."""

    # Using a fit. By default that is the pinned one, else the newest that succeeded.

    def validation(
        self, name: str, *, output: str | None = None, fit: int | None = None
    ) -> Validation:
        """How far the fit can be trusted: a verdict for each output, and the figures behind it."""
        params = {"output": output, "fit": fit}
        response = self.result("GET", f"{path_of(name)}/validation", params=params)
        return Validation.model_validate_json(response.content)

    def learning_curve(
        self,
        name: str,
        *,
        output: str | None = None,
        target: float | None = None,
        metric: Metric | None = None,
        fit: int | None = None,
    ) -> LearningCurves:
        """Whether more runs would help, and about how many the `target` error takes."""
        params = {"output": output, "target": target, "metric": metric, "fit": fit}
        response = self.result("GET", f"{path_of(name)}/learning-curve", params=params)
        return LearningCurves.model_validate_json(response.content)

    def figure(
        self,
        name: str,
        figure: str,
        format: Format = "png",
        *,
        output: str | None = None,
        inputs: Sequence[str] = (),
        nominal: Mapping[str, float | str] | None = None,
        point: int | None = None,
        source: Source | None = None,
        threshold: float | None = None,
        overrides: Mapping[str, Any] | None = None,
        seed: int | None = None,
        answer: int | None = None,
        fit: int | None = None,
    ) -> bytes:
        """The bytes of a figure such as "predictions".

        `nominal` holds inputs at these values, and `point` is the index of a field's value to show.
        `overrides` holds the `inputs` and `correlations` of `statistics`, for its figures.
        `answer` is the id of the optimum or of the inference to show; by default, the newest.
        """
        params = {
            "output": output,
            "inputs": list(inputs),
            "nominal": [f"{each}:{value}" for each, value in (nominal or {}).items()],
            "point": point,
            "source": source,
            "threshold": threshold,
            "overrides": to_json(overrides).decode() if overrides else None,
            "seed": seed,
            "answer": answer,
            "fit": fit,
        }
        path = f"{path_of(name)}/figures/{quote(f'{figure}.{format}', safe='')}"
        return self.result("GET", path, params=params).content

    def statistics(
        self,
        name: str,
        *,
        output: str | None = None,
        threshold: float | None = None,
        quantiles: Sequence[float] | None = None,
        include_noise: bool | None = None,
        pointwise: bool | None = None,
        inputs: Mapping[str, Mapping[str, Any] | Distribution] | None = None,
        correlations: Sequence[Mapping[str, Any] | Correlation] | None = None,
        seed: int | None = None,
        fit: int | None = None,
    ) -> Statistics:
        """What the outputs do when the inputs follow their distributions.

        With `pointwise=False`, a field is described only as a whole, which is quicker. `inputs`,
        a distribution by name, and `correlations` replace those declared, for this answer only.
        """
        body = {
            "output": output,
            "threshold": threshold,
            "quantile": None if quantiles is None else list(quantiles),
            "include_noise": include_noise,
            "pointwise": pointwise,
            "inputs": inputs,
            "correlations": correlations,
            "seed": seed,
        }
        path = f"{path_of(name)}/statistics"
        response = self.result("POST", path, params={"fit": fit}, json=given(body))
        return Statistics.model_validate_json(response.content)

    def sensitivity(
        self,
        name: str,
        *,
        output: str | None = None,
        seed: int | None = None,
        fit: int | None = None,
    ) -> Sensitivity:
        """Sobol indices, or Shapley effects if inputs are correlated; and main effects."""
        params = {"output": output, "seed": seed, "fit": fit}
        response = self.result("GET", f"{path_of(name)}/sensitivity", params=params)
        return Sensitivity.model_validate_json(response.content)

    # Models out

    def export(self, name: str, file: File, *, fit: int | None = None) -> None:
        """Write the model in the format that the file's suffix names, such as .onnx or .c."""
        if (suffix := Path(file).suffix.lower()[1:]) == "zip":
            return self.export_archive(name, file, fit=fit)
        if suffix not in FORMATS:
            raise ValueError(f"The file must end in .zip, .{', .'.join(FORMATS)}.")
        return self._export(suffix, name, file, fit)

    def export_onnx(self, name: str, file: File, *, fit: int | None = None) -> None:
        """Write the model for ONNX Runtime, whatever the file's suffix."""
        self._export("onnx", name, file, fit)

    def _export(self, suffix: str, name: str, file: File, fit: int | None) -> None:
        response = self.result("GET", f"{path_of(name)}/export.{suffix}", params={"fit": fit})
        Path(file).write_bytes(response.content)

    def export_archive(self, name: str, file: File, *, fit: int | None = None) -> None:
        """Write the definition, the evaluations, and all fits that have ended or only `fit`."""
        response = self.request("GET", f"{path_of(name)}/export.zip", params={"fit": fit})
        Path(file).write_bytes(response.content)

    def import_archive(self, file: File, *, name: str | None = None) -> Surrogate:
        """Make a surrogate from an archive, under its own name or a new one."""
        content = Path(file).read_bytes()
        response = self.request("POST", "/v1/archives", params={"name": name}, content=content)
        return Surrogate.model_validate_json(response.content)
