"""Draw the distribution of an output, what matters for it, and the points that are pending."""

import numpy as np

from gpserve.figures import distribution, sensitivity, suggestions
from gpserve.figures.text import Variable
from gpserve.schemas.base import Caveat
from gpserve.schemas.statistics import Sensitivity, Statistics
from gpserve.tasks import File, Work, task
from gpserve.tasks.figures.drawing import FigureParameters, deliver, output_named
from gpserve.tasks.figures.views import spans_decades
from gpserve_engine.diagnostics.sections import ranked_inputs

# What a caption has room to say of a caveat.
_NOTES = {
    "assumed_uniform": "Inputs with no declared distribution are uniform over their data.",
    "correlated_runs": "The runs are correlated, but the inputs are taken as independent.",
    "extrapolated": "Much of the inputs' distribution lies outside the runs.",
    "failed_runs": "Failed runs are left out.",
    "limited_design": "The design cannot show much of the inputs' distribution.",
    "noisy_output": "The output's noise is left out.",
    "ruled_out_by_transform": "The log that the fit was given rules this threshold out.",
    "set_aside": "Runs that the others contradict are left out.",
    "threshold_not_reached": "No run has passed the threshold.",
}


class DistributionParameters(FigureParameters):
    result: Statistics  # of one output


class EffectsParameters(FigureParameters):
    result: Sensitivity  # of one output
    inputs: list[str]


class PlanParameters(FigureParameters):
    pending: list[list[float]]
    inputs: list[str]
    output: str | None  # whose model ranks the inputs, if there is a fit


@task("figure.statistics")
def draw_statistics(work: Work, asked: DistributionParameters) -> File:
    found = asked.result
    ((name, statistics),) = found.outputs.items()
    notes = _notes([*found.warnings, *statistics.warnings])
    numbers = distribution.Distribution(
        output_named(work, name), statistics, found.threshold, notes
    )
    return deliver(work, asked, numbers, distribution.draw)


@task("figure.sensitivity")
def draw_sensitivity(work: Work, asked: EffectsParameters) -> File:
    found = asked.result
    ((name, indices),) = found.outputs.items()
    effects = {
        each.name: sensitivity.Effect(
            Variable.of(each), first, total, curve, spans_decades(np.array(curve.at))
        )
        for each in work.definition.inputs
        if (first := indices.first_order[each.name]) and (total := indices.total[each.name])
        for curve in [indices.main_effects[each.name]]
    }
    ranked = sorted(effects, key=lambda each: -effects[each].total.value)
    shown = [effects[each] for each in asked.inputs or ranked if each in effects]
    notes = _notes([*found.warnings, *indices.warnings])
    numbers = sensitivity.Effects(
        output_named(work, name), shown, len(work.definition.inputs), notes
    )
    return deliver(work, asked, numbers, sensitivity.draw)


@task("figure.suggestions")
def draw_suggestions(work: Work, asked: PlanParameters) -> File:
    definition, train = work.definition, work.rows["train"]
    pending = np.reshape(asked.pending, (-1, len(definition.inputs)))
    columns = [definition.input_names.index(each) for each in asked.inputs]
    if not columns and work.fit and len(definition.inputs) > suggestions.MOST_INPUTS:
        columns = ranked_inputs(work.fitted.model(asked.output))
    columns = (columns or list(range(len(definition.inputs))))[: suggestions.MOST_INPUTS]
    failed, points = np.isnan(train.y).all(axis=1), np.vstack([train.x, pending])
    plan = suggestions.Plan(
        inputs=[Variable.of(definition.inputs[j]) for j in columns],
        log=[len(points) > 0 and spans_decades(points[:, j]) for j in columns],
        all_inputs=len(definition.inputs),
        runs=train.x[~failed][:, columns],
        failed=train.x[failed][:, columns],
        pending=pending[:, columns],
    )
    return deliver(work, asked, plan, suggestions.draw)


def _notes(caveats: list[Caveat]) -> list[str]:
    return [_NOTES[each.code] for each in caveats if each.code in _NOTES]
