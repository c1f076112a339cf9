"""Fit every output of a surrogate, each by itself."""

import dataclasses
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpserve.fitted import FittedSurrogate
from gpserve.schemas import fits as schemas
from gpserve.schemas.fits import FitRequest, Options, OutputFit
from gpserve.schemas.rows import Dataset
from gpserve.schemas.surrogates import Definition
from gpserve.storage import model_format
from gpserve.tasks import File, Work, task
from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import condition
from gpserve_engine.fitting.report import describe
from gpserve_engine.gp.transforms import ShiftedLog
from gpserve_engine.models.emulator import Emulator

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitResult(File):
    """The models, as the content, and the report on them."""

    outputs: dict[str, OutputFit]
    seconds: float
    error: str | None  # set if no output could be fitted


def runs_of(rows: Dataset, definition: Definition, output: str) -> Runs:
    """One output's column, as the engine takes it."""
    column = definition.output_names.index(output)
    y_std, declared = rows.y_std[:, column], definition.outputs[column]
    lower = -np.inf if declared.lower is None else declared.lower
    upper = np.inf if declared.upper is None else declared.upper
    return Runs(
        x=rows.x,
        y=rows.y[:, column].copy(),
        y_std=None if np.isnan(y_std).all() else np.nan_to_num(y_std),
        ids=rows.ids,
        input_names=definition.input_names,
        bounds=(lower, upper),
    )


def options_of(given: Options) -> FitOptions:
    """One output's options, as the engine takes them."""
    return FitOptions(**{name: _to_engine(value) for name, value in given if value is not None})


def _to_engine(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_to_engine, value))
    return ShiftedLog(value.origin) if isinstance(value, schemas.ShiftedLog) else value


def report_on(model: Emulator) -> OutputFit:
    return OutputFit(state="succeeded", **_from_engine(describe(model)))


def _from_engine(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_from_engine, value))
    if isinstance(value, ShiftedLog):
        return {"type": "shifted_log", "origin": float(value.origin)}
    if dataclasses.is_dataclass(value):
        return {f.name: _from_engine(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return value


@task("fit")
def fit_surrogate(work: Work, request: FitRequest) -> FitResult:
    started = time.perf_counter()
    names = work.definition.output_names
    models: dict[str, Emulator] = {}
    reports: dict[str, OutputFit] = {}

    def progress(index: int, fraction: float) -> None:
        stage = f"{names[index]} ({index + 1} of {len(names)})"
        work.progress((index + fraction) / len(names), stage)

    for index, name in enumerate(names):
        progress(index, 0.0)
        runs = runs_of(work.rows["seen"], work.definition, name)
        failure = partial(OutputFit, state="failed", failed_runs=runs.failed)
        try:
            model = _fit_output(work, request, name, runs, partial(progress, index))
            reports[name] = report_on(model)
            models[name] = model
        except EngineError as error:
            reports[name] = failure(error=str(error))
        except Exception as error:  # whatever is wrong with this output, the others deserve a fit
            log.exception("Could not fit an output", extra={"output": name})
            reason = f"An unexpected {type(error).__name__}. The worker's log has the details."
            reports[name] = failure(error=reason)
    fitted = FittedSurrogate(work.definition.input_names, models)
    return FitResult(
        content=model_format.encode(fitted) if models else b"",
        media_type="application/zip",
        outputs=reports,
        seconds=time.perf_counter() - started,
        error=None if models else f"Output {names[0]!r}: {reports[names[0]].error}",
    )


def _fit_output(
    work: Work, request: FitRequest, name: str, runs: Runs, progress: Callable[[float], None]
) -> Emulator:
    if request.from_fit is None:
        return fit_model(runs, options_of(request.for_output(name)), progress=progress)
    if name not in work.fitted.models:
        raise EngineError(f"Fit {request.from_fit} has no model of it. Fit without from_fit.")
    return condition(work.fitted.models[name], runs)
