"""Fit every output of a surrogate, each by itself."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gpserve.errors import InvalidError
from gpserve.fitted import FittedSurrogate, Model, input_types
from gpserve.schemas import fits as schemas
from gpserve.schemas.fits import FitRequest, Options, OutputFit
from gpserve.schemas.rows import Dataset, Matrix
from gpserve.schemas.surrogates import Definition
from gpserve.storage import model_format
from gpserve.tasks import File, Work, task
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.input_types import CONTINUOUS
from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fields.fit import check_field, condition_field, field_bytes, fit_field
from gpserve_engine.fitting.fit import check, fit_model, most_bytes
from gpserve_engine.fitting.options import MOST_EXACT_ROWS, FitOptions
from gpserve_engine.fitting.refit import condition
from gpserve_engine.fitting.report import describe
from gpserve_engine.gp.transforms import ShiftedLog
from gpserve_engine.models.field import Field

log = logging.getLogger(__name__)

AnyRuns = TypeVar("AnyRuns", Runs, FieldRuns)


@dataclass(frozen=True)
class FitResult(File):
    """The models, as the content, and the report on them."""

    outputs: dict[str, OutputFit]

    @property
    def error(self) -> str | None:
        """Set if no output could be fitted."""
        name, first = next(iter(self.outputs.items()))
        return None if self.content else _cannot_fit(name, first.error)


def joined(parts: Sequence[File]) -> FitResult:
    """The result of fitting all the outputs that these results have between them."""
    reports: dict[str, OutputFit] = {}
    for part in parts:
        assert isinstance(part, FitResult)
        reports |= part.outputs
    models = [part.content for part in parts if part.content]
    return FitResult(model_format.join(models) if models else b"", parts[0].media_type, reports)


def runs_of(rows: Dataset, definition: Definition, output: str) -> Runs:
    """A scalar's runs at the dearest fidelity, with the others in `cheaper`.

    For a field, y is the mean of its values, which tells where runs were made and which failed.
    """
    y, y_std = _values(rows, definition, output)
    gradients = None
    if rows.gradients is not None:
        gradients = _unless_unknown(rows.gradients[:, definition.output_names.index(output)])
    runs = Runs(
        y=y.mean(axis=1),
        y_std=None if y_std is None else y_std.mean(axis=1),
        gradients=gradients,
        **_common(rows, definition, output),
    )
    return _by_fidelity(runs, rows, definition)


def field_runs_of(rows: Dataset, definition: Definition, output: str) -> FieldRuns:
    """A field's runs at the dearest fidelity, with the others in `cheaper`."""
    y, y_std = _values(rows, definition, output)
    declared, coordinates = definition.output(output), None
    if declared.coordinates and y.shape[1] == declared.size:  # unless only its mean was read
        coordinates = np.column_stack(list(declared.coordinates.values()))
    runs = FieldRuns(y=y, y_std=y_std, coordinates=coordinates, **_common(rows, definition, output))
    return _by_fidelity(runs, rows, definition)


def _values(rows: Dataset, definition: Definition, output: str) -> tuple[Matrix, Matrix | None]:
    columns = (rows.columns or definition.columns)[output]
    y_std = _unless_unknown(rows.y_std[:, columns])
    return rows.y[:, columns], None if y_std is None else np.nan_to_num(y_std)


def _unless_unknown(values: Matrix) -> Matrix | None:
    return None if np.isnan(values).all() else values


def _common(rows: Dataset, definition: Definition, output: str) -> dict[str, Any]:
    declared, types = definition.output(output), input_types(definition)
    lower = -np.inf if declared.lower is None else declared.lower
    upper = np.inf if declared.upper is None else declared.upper
    return {
        "x": rows.x,
        "ids": rows.ids,
        "input_names": definition.input_names,
        "input_types": None if set(types) == {CONTINUOUS} else types,
        "bounds": (lower, upper),
    }


def _by_fidelity(runs: AnyRuns, rows: Dataset, definition: Definition) -> AnyRuns:
    if definition.fidelities is None or rows.fidelity is None:
        return runs
    levels: list[AnyRuns] = [
        dataclasses.replace(runs.take(rows.fidelity == index), fidelity=name)
        for index, name in enumerate(definition.fidelities)
    ]
    return dataclasses.replace(levels[-1], cheaper=tuple(levels[:-1]))


def options_of(given: Options) -> FitOptions:
    """One output's options, as the engine takes them."""
    return FitOptions(**{name: _to_engine(value) for name, value in given if value is not None})


def _to_engine(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_to_engine, value))
    return ShiftedLog(value.origin) if isinstance(value, schemas.ShiftedLog) else value


def most_model_bytes(
    definition: Definition, request: FitRequest, output: str, rows: int, with_gradients: int
) -> int:
    """The memory of the largest model that a fit of one output to so many rows can give."""
    inputs, options = len(definition.inputs), options_of(request.for_output(output))
    if size := definition.output(output).size:
        return field_bytes(rows, inputs, size)
    if request.from_fit is not None and rows <= MOST_EXACT_ROWS:  # that fit may be exact
        options = dataclasses.replace(options, approximation="none")
    return most_bytes(rows, inputs, inputs * with_gradients, options)


def report_on(model: Model) -> OutputFit:
    return OutputFit(state="succeeded", **_from_engine(describe(model)))


def _from_engine(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_from_engine, value))
    if isinstance(value, ShiftedLog):
        return {"type": "shifted_log", "origin": float(value.origin)}
    if dataclasses.is_dataclass(value):
        return {f.name: _from_engine(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return value


def check_rows(definition: Definition, request: FitRequest, rows: Dataset) -> None:
    """Refuse a fit if no output can be fitted, or one that the request names cannot."""

    def fault(output: str) -> str | None:
        options = options_of(request.for_output(output))
        try:
            if output in definition.field_names:
                check_field(field_runs_of(rows, definition, output), options)
            else:
                check(runs_of(rows, definition, output), options)
        except EngineError as error:
            return _cannot_fit(output, error)
        return None

    for output in request.outputs:
        if message := fault(output):
            raise InvalidError(message)
    if all(map(fault, definition.output_names)):
        raise InvalidError(fault(definition.output_names[0]))


def _cannot_fit(output: str, cause: object) -> str:
    return f"Output {output!r} cannot be fitted. {cause}"


@task("fit")
def fit_surrogate(work: Work, request: FitRequest) -> FitResult:
    declared = work.definition.output_names
    names = work.outputs or declared
    models: dict[str, Model] = {}
    reports: dict[str, OutputFit] = {}
    if work.to_check is not None and declared[0] in names:  # once, however the outputs are shared
        check_rows(work.definition, work.to_check, work.rows["seen"])

    def progress(index: int, fraction: float) -> None:
        stage = f"{names[index]} ({declared.index(names[index]) + 1} of {len(declared)})"
        work.progress((index + fraction) / len(names), stage)

    for index, name in enumerate(names):
        progress(index, 0.0)
        runs = runs_of(work.rows["seen"], work.definition, name)
        failure = partial(OutputFit, state="failed", failed_runs=runs.failed)
        try:
            model = _fit_output(work, request, name, partial(progress, index))
            reports[name] = report_on(model)
            models[name] = model
        except EngineError as error:
            reports[name] = failure(error=str(error))
        except InvalidError:  # of the fit that this one is made from
            raise
        except Exception as error:  # whatever is wrong with this output, the others deserve a fit
            log.exception("Could not fit an output", extra={"output": name})
            reason = f"An unexpected {type(error).__name__}. The worker's log has the details."
            reports[name] = failure(error=reason)
    fitted = FittedSurrogate(work.definition.input_names, models)
    return FitResult(model_format.encode(fitted) if models else b"", "application/zip", reports)


def _fit_output(
    work: Work, request: FitRequest, name: str, progress: Callable[[float], None]
) -> Model:
    source = (work.rows["seen"], work.definition, name)
    if request.from_fit is None:
        options = options_of(request.for_output(name))
        if name in work.definition.field_names:
            return fit_field(field_runs_of(*source), options, progress)
        return fit_model(runs_of(*source), options, progress=progress)
    if name not in work.fitted.models:
        raise EngineError(f"Fit {request.from_fit} has no model of it. Fit without from_fit.")
    if isinstance(earlier := work.fitted.models[name], Field):
        return condition_field(earlier, field_runs_of(*source))
    return condition(earlier, runs_of(*source))
