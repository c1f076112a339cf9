"""Choose the points of one request for suggestions."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from gpserve.errors import ConflictError
from gpserve.fitted import Model
from gpserve.schemas.base import Caveat
from gpserve.schemas.rows import Matrix
from gpserve.schemas.suggestions import GOAL_SEEKING, NewSuggestions
from gpserve.schemas.surrogates import Definition
from gpserve.tasks import Array, Payload, Work, task
from gpserve.tasks.fits import field_runs_of, runs_of
from gpserve.tasks.inputs import assumptions, inputs_of
from gpserve_engine.arrays import Indices
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.runs import Runs
from gpserve_engine.design import aims
from gpserve_engine.design.fidelities import Chosen, Levels, fill_levels, pursue_levels, trial_runs
from gpserve_engine.design.improvement import expected_improvement
from gpserve_engine.design.matching import tolerances
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.design.space_filling import space_filling
from gpserve_engine.design.variance_reduction import pursue
from gpserve_engine.diagnostics.validation import leading
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fields.fit import condition_field
from gpserve_engine.fitting.refit import condition
from gpserve_engine.models.field import Field
from gpserve_engine.models.relations import find_relations, nearest
from gpserve_engine.uq.summaries import fit_summary

# A model takes in the runs that came after its fit, unless they are more than this many.
_MOST_LATER_RUNS = 2_000


class SuggestionParameters(Payload):
    request: NewSuggestions
    pending: list[list[float]]
    reported: list[list[float]]
    # The index of each one's fidelity. A job that an earlier version queued has none.
    pending_levels: list[int] | None = None
    reported_levels: list[int] | None = None


class ChosenPoints(Payload):
    x: Array  # (count, inputs)
    tolerance: Array  # (count, inputs): how far from `x` a run may be, and still report it
    warnings: list[Caveat]
    levels: list[int] | None = None  # of each point, if the surrogate has fidelities


@task("suggestions")
def choose(work: Work, asked: SuggestionParameters) -> ChosenPoints:
    request, definition = asked.request, work.definition
    if request.output is not None:
        outputs: tuple[str, ...] = (request.output,)
    else:
        outputs = work.fitted.output_names if work.fit else definition.output_names
    current = {each: _current_model(work, request, each) for each in outputs} if work.fit else {}
    models = [model or work.fitted.model(each) for each, model in current.items()]
    inputs = _inputs(work, request)
    regions = tuple(_regions(work, asked, inputs, outputs, models))
    if definition.fidelities:
        x, chosen = _at_levels(request, models, Levels(regions, _costs(definition, request)))
        levels = chosen.tolist()
    else:
        x, levels = _points(request, models, regions[0]), None
    warnings = assumptions(definition, inputs)
    if not all(current.values()):
        message = "The fit cannot take in the runs that were added since. Fit again."
        warnings.append(Caveat(code="stale_fit", message=message))
    if any(len(each.failed) for each in regions) and not any(len(k.succeeded) for k in regions):
        message = "Every run so far has failed, so there is no telling where one would succeed."
        warnings.append(Caveat(code="all_runs_failed", message=message))
    return ChosenPoints(x=x, tolerance=tolerances(inputs, x), warnings=warnings, levels=levels)


def _inputs(work: Work, request: NewSuggestions) -> Inputs:
    train = work.rows["train"]
    inputs = inputs_of(work.definition, train.x)
    if not inputs.varying:
        raise ConflictError(
            "No input varies, so there is only one point to run. Declare the inputs' distributions."
        )
    if request.keep_relations and len(train):
        relations = find_relations(Runs(train.x, np.zeros(len(train))))
        inputs = replace(inputs, relation=partial(nearest, relations))
    return inputs


def _regions(
    work: Work,
    asked: SuggestionParameters,
    inputs: Inputs,
    outputs: tuple[str, ...],
    models: list[Model],
) -> Iterator[DesignRegion]:
    """One for each fidelity."""
    train, test = work.rows["train"], work.rows["test"]
    columns = train.columns or work.definition.columns
    missing = np.isnan(train.y[:, [columns[each].start for each in outputs]])
    for column, model in enumerate(models):
        missing[:, column] |= np.isin(train.ids, model.set_aside)
    failed = missing.all(axis=1)  # a run that gave any of these outputs was worth making

    def at(level: int, points: Matrix | list[list[float]], levels: ArrayLike | None) -> Matrix:
        x = np.reshape(points, (-1, len(inputs)))
        return x if levels is None else x[np.equal(levels, level)]

    for level in range(work.definition.dearest + 1):
        own = np.equal(0 if train.fidelity is None else train.fidelity, level)
        spent = at(level, test.x, test.fidelity), at(level, asked.reported, asked.reported_levels)
        pending = at(level, asked.pending, asked.pending_levels)
        succeeded, lost = train.x[own & ~failed], train.x[own & failed]
        yield DesignRegion(inputs, succeeded, lost, pending, np.vstack(spent))


def _costs(definition: Definition, request: NewSuggestions) -> Matrix:
    """Infinite at a fidelity that is not to be suggested."""
    names = definition.fidelities or []
    if definition.costs and request.fidelity is None:
        return np.divide(definition.costs, definition.costs[-1])
    return np.array([1.0 if each == (request.fidelity or names[-1]) else np.inf for each in names])


def _points(request: NewSuggestions, models: list[Model], region: DesignRegion) -> Matrix:
    strategy, count, seed = request.strategy, request.count, request.seed
    if strategy == "sobol" or strategy == "latin_hypercube" or strategy == "random":
        return space_filling(region, count, strategy, seed)
    aim = _aim(request, models, region, count)
    return aim.x if strategy in ("minimise", "maximise") else pursue(models, region, count, aim)


def _at_levels(request: NewSuggestions, models: list[Model], levels: Levels) -> Chosen:
    strategy, count, seed = request.strategy, request.count, request.seed
    if strategy == "sobol" or strategy == "latin_hypercube" or strategy == "random":
        return fill_levels(levels, count, strategy, seed)
    trial = trial_runs(models, levels, count, seed)
    levels, count = levels.reserving(trial), count - len(trial.x)
    if not count:
        return trial
    aim = _aim(request, models, levels.region(levels.offered[0]), count)
    return trial.joined(pursue_levels(models, levels, count, aim))


def _aim(
    request: NewSuggestions, models: list[Model], region: DesignRegion, count: int
) -> aims.Aim:
    strategy, model, seed = request.strategy, leading(models[0]), request.seed
    if request.threshold is not None:
        return aims.along_threshold(model, region, count, request.threshold, seed)
    if strategy in ("minimise", "maximise"):
        sign = 1 if strategy == "maximise" else -1
        return aims.at_points(expected_improvement(model, region, count, sign, seed))
    return (aims.at_pivots if strategy == "cholesky" else aims.everywhere)(region, count, seed)


def _current_model(work: Work, request: NewSuggestions, output: str) -> Model | None:
    """The fit's model, conditioned on today's runs, so that no refit is needed between batches.

    The goal of a field is that of its maximum, which is fitted here.
    """
    model, source = work.fitted.model(output), (work.rows["train"], work.definition, output)
    if isinstance(model, Field) and request.strategy in GOAL_SEEKING:
        return fit_summary(field_runs_of(*source), "maximum")
    runs = runs_of(*source)
    now, then = _ids(runs.usable()), np.union1d(_ids(leading(model).runs), model.set_aside)
    if np.array_equal(now, then):
        return model
    if len(now) <= len(then) + _MOST_LATER_RUNS:
        with suppress(EngineError):  # the new runs contradict the hyperparameters
            if isinstance(model, Field):
                return condition_field(model, field_runs_of(*source))
            return condition(model, runs)
    return None


def _ids(runs: Runs) -> Indices:
    return np.sort(np.concatenate([each.row_ids for each in (*runs.cheaper, runs)]))
