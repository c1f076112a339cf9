"""Draw the distribution of an output, what matters for it, and the points that are pending."""

import numpy as np

from gpserve.figures import distribution, sensitivity, suggestions
from gpserve.figures.text import Variable
from gpserve.schemas.base import Caveat
from gpserve.schemas.statistics import Sensitivity, Statistics
from gpserve.tasks import Work
from gpserve.tasks.drawing import deliver
from gpserve.tasks.views import spans_decades
from gpserve_engine.diagnostics.sections import ranked_inputs

# What a caption has room to say of a caveat.
_NOTES = {
    "assumed_uniform": "Inputs with no declared distribution are uniform over their data.",
    "extrapolated": "Much of the inputs' distribution lies outside the runs.",
    "failed_runs": "Failed runs are left out.",
    "noisy_output": "The output's noise is left out.",
    "ruled_out_by_transform": "The log that the fit was given rules this threshold out.",
    "threshold_not_reached": "No run has passed the threshold.",
}


def draw_statistics(work: Work) -> object:
    found = Statistics.model_validate(work.parameters["result"])
    ((name, statistics),) = found.outputs.items()
    notes = _notes([*found.warnings, *statistics.warnings])
    numbers = distribution.Distribution(_output(work, name), statistics, found.threshold, notes)
    return deliver(work, numbers, distribution.draw)


def draw_sensitivity(work: Work) -> object:
    found = Sensitivity.model_validate(work.parameters["result"])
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
    shown = [effects[each] for each in work.parameters["inputs"] or ranked if each in effects]
    notes = _notes([*found.warnings, *indices.warnings])
    numbers = sensitivity.Effects(_output(work, name), shown, len(work.definition.inputs), notes)
    return deliver(work, numbers, sensitivity.draw)


def draw_suggestions(work: Work) -> object:
    definition, train = work.definition, work.rows["train"]
    pending = np.reshape(work.parameters["pending"], (-1, len(definition.inputs)))
    columns = [definition.input_names.index(each) for each in work.parameters["inputs"]]
    if not columns and work.fit and len(definition.inputs) > suggestions.MOST_INPUTS:
        columns = ranked_inputs(work.fitted.model(work.parameters["output"]))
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
    return deliver(work, plan, suggestions.draw)


def _output(work: Work, name: str) -> Variable:
    return Variable.of(work.definition.outputs[work.definition.output_names.index(name)])


def _notes(caveats: list[Caveat]) -> list[str]:
    return [_NOTES[each.code] for each in caveats if each.code in _NOTES]
