"""The runs and models that analyses work on, for a scalar and a field alike."""

from dataclasses import replace

import numpy as np

from gpserve.errors import InvalidError
from gpserve.tasks import Work
from gpserve.tasks.fits import field_runs_of, runs_of
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.runs import Runs
from gpserve_engine.diagnostics.validation import by_run, successful
from gpserve_engine.fitting.checks import LARGEST_VALUE
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.field import Field
from gpserve_engine.uq.summaries import Summary, fit_summary


def training_runs(work: Work, output: str) -> Runs | FieldRuns:
    """The model's own runs. A field needs the rows "seen" for them."""
    model = work.fitted.model(output)
    return _field_runs(work, output, model) if isinstance(model, Field) else model.runs


def scalar_view(work: Work, output: str, summary: Summary = "maximum") -> Emulator:
    """The model of a scalar; or one of a field's `summary`, which needs the rows "seen"."""
    model = work.fitted.model(output)
    if not isinstance(model, Field):
        return model
    view = fit_summary(_field_runs(work, output, model), summary)
    return replace(view, failed_runs=model.failed_runs, set_aside=model.set_aside)


def runs_to_test(work: Work, output: str) -> Runs | FieldRuns:
    """The successful runs of the test split, at the dearest fidelity."""
    read = field_runs_of if work.definition.output(output).is_field else runs_of
    runs = read(work.rows["test"], work.definition, output)
    runs = successful(runs)
    for values in (runs.x, runs.y, runs.y_std):
        is_wild = values is not None and (np.abs(by_run(values)) > LARGEST_VALUE).any(axis=1)
        if np.any(is_wild):
            raise InvalidError(
                f"Test row {runs.row_ids[is_wild][0]} holds a number beyond {LARGEST_VALUE:g} in "
                "size: withdraw it."
            )
    return runs


def _field_runs(work: Work, output: str, field: Field) -> FieldRuns:
    runs = field_runs_of(work.rows["seen"], work.definition, output)
    is_own = np.isin(runs.row_ids, field.runs.row_ids)
    own = runs if is_own.all() else runs.take(is_own)  # a field is large to copy
    cheaper = tuple(each.take(~np.isin(each.row_ids, field.set_aside)) for each in runs.cheaper)
    # The declared bounds may have changed since the fit.
    return replace(own, bounds=field.bounds, cheaper=cheaper)
