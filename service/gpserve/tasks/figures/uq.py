"""Draw the distribution of an output, what matters for it, and the points that are pending."""

from dataclasses import replace
from itertools import chain

import numpy as np
from pydantic import Field

from gpserve.figures import distribution, sensitivity, suggestions
from gpserve.figures.layout import spans_decades
from gpserve.figures.text import Variable
from gpserve.schemas.base import Caveat
from gpserve.schemas.points import Cell, read_points
from gpserve.schemas.rows import Matrix
from gpserve.schemas.statistics import OutputSensitivity, OutputStatistics, Sensitivity, Statistics
from gpserve.tasks import File, Work, task
from gpserve.tasks.figures.drawing import FigureParameters, deliver, output_named
from gpserve_engine.data.subsets import thinned
from gpserve_engine.diagnostics.sections import ranked_inputs

# What a caption has room to say of a caveat.
_NOTES = {
    "assumed_uniform": "Inputs with no declared distribution are uniform over their data.",
    "correlated_constant": "A constant input's correlations are left out.",
    "correlated_runs": "The runs are correlated, but the inputs are taken as independent.",
    "extrapolated": "Much of the inputs' distribution lies outside the runs.",
    "failed_runs": "Failed runs are left out.",
    "level_not_run": "A level has no run.",
    "limited_design": "The design cannot show much of the inputs' distribution.",
    "noisy_output": "The output's noise is left out.",
    "ruled_out_by_transform": "The log that the fit was given rules this threshold out.",
    "set_aside": "Runs that the others contradict are left out.",
    "threshold_not_reached": "No run has passed the threshold.",
}


class DistributionParameters(FigureParameters):
    result: Statistics  # of one scalar, or of a field's maximum


class EffectsParameters(FigureParameters):
    result: Sensitivity  # of one output
    inputs: list[str]


class PlanParameters(FigureParameters):
    pending: list[list[Cell]]
    fidelities: list[str | None] = Field(default_factory=list)  # of each; None is the dearest
    inputs: list[str]
    output: str | None  # whose model ranks the inputs, if there is a fit


@task("figure.statistics")
def draw_statistics(work: Work, asked: DistributionParameters) -> File:
    found = asked.result
    ((name, statistics),) = found.outputs.items()
    assert isinstance(statistics, OutputStatistics)
    notes, is_field = (
        notes_on_statistics(found, statistics.warnings),
        name in work.definition.field_names,
    )
    numbers = distribution.Distribution(
        output_named(work, name), statistics, found.threshold, notes, is_field
    )
    return deliver(work, asked, numbers, distribution.draw)


@task("figure.sensitivity")
def draw_sensitivity(work: Work, asked: EffectsParameters) -> File:
    found = asked.result
    ((name, indices),) = found.outputs.items()
    effects = {
        each.name: sensitivity.Effect(
            Variable.of(each),
            indices.first_order[each.name],
            indices.total[each.name],
            curve,
            each.levels is None and spans_decades(np.array(curve.at)),
            indices.shapley[each.name] if indices.shapley else None,
        )
        for each in work.definition.inputs
        for curve in [indices.main_effects[each.name]]
    }
    shown = [effects[each] for each in inputs_to_show(indices, asked.inputs)]
    notes, is_field = (
        notes_on(found.warnings, indices.warnings),
        name in work.definition.field_names,
    )
    numbers = sensitivity.Effects(
        output_named(work, name), shown, len(work.definition.inputs), notes, is_field
    )
    return deliver(work, asked, numbers, sensitivity.draw)


@task("figure.suggestions")
def draw_suggestions(work: Work, asked: PlanParameters) -> File:
    definition, train = work.definition, work.rows["train"]
    pending = read_points(asked.pending, definition) if asked.pending else train.x[:0]
    columns = [definition.input_names.index(each) for each in asked.inputs]
    if not columns and work.fit and len(definition.inputs) > suggestions.MOST_INPUTS:
        columns = ranked_inputs(work.fitted.model(asked.output))
    columns = (columns or list(range(len(definition.inputs))))[: suggestions.MOST_INPUTS]
    failed, points = np.isnan(train.y).all(axis=1), np.vstack([train.x, pending])
    names = definition.fidelities or []
    of_runs = np.zeros(len(train)) if train.fidelity is None else train.fidelity
    given = asked.fidelities or [None] * len(pending)
    of_pending = np.array([names.index(each) if each else definition.dearest for each in given])

    def at(level: int) -> tuple[Matrix, Matrix]:
        runs = train.x[thinned(np.flatnonzero(~failed & (of_runs == level)))]
        return runs[:, columns], pending[of_pending == level][:, columns]

    dear_runs, dear_pending = at(definition.dearest)
    plan = suggestions.Plan(
        inputs=[Variable.of(definition.inputs[j]) for j in columns],
        log=[len(points) > 0 and spans_decades(points[:, j]) for j in columns],
        all_inputs=len(definition.inputs),
        runs=dear_runs,
        failed=train.x[thinned(np.flatnonzero(failed))][:, columns],
        pending=dear_pending,
        fidelity=names[-1] if names else None,
        cheaper=[suggestions.Cheaper(name, *at(k)) for k, name in enumerate(names[:-1])] or None,
    )
    shown = len(plan.runs) + len(plan.failed) + sum(len(each.runs) for each in plan.cheaper or ())
    plan = replace(plan, not_shown=len(train) - shown or None)
    return deliver(work, asked, plan, suggestions.draw)


def inputs_to_show(indices: OutputSensitivity, chosen: list[str]) -> list[str]:
    """The inputs that were chosen, or else all, the largest first. Each has an index."""
    ranked = indices.ranked()
    return [each for each in chosen or ranked if each in ranked]


def notes_on_statistics(found: Statistics, own: list[Caveat]) -> list[str]:
    notes = notes_on(found.warnings, own)
    return ["The distributions are not those declared.", *notes] if found.overrides else notes


def notes_on(*caveats: list[Caveat]) -> list[str]:
    return [_NOTES[each.code] for each in chain(*caveats) if each.code in _NOTES]
