"""Choose the points of one request for suggestions."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from gpserve.fitted import Model
from gpserve.schemas.base import Caveat
from gpserve.schemas.rows import Matrix
from gpserve.schemas.suggestions import NewSuggestions
from gpserve.schemas.surrogates import Definition
from gpserve.tasks import Array, Payload, Work, task
from gpserve.tasks.fits import field_runs_of, runs_of
from gpserve.tasks.inferences import problem_of
from gpserve.tasks.inputs import assumptions
from gpserve.tasks.optimum import about_choices, goal_of
from gpserve.tasks.regions import inputs_to_choose, regions_of
from gpserve_engine.arrays import Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.design import aims
from gpserve_engine.design.fidelities import Chosen, Levels, fill_levels, pursue_levels, trial_runs
from gpserve_engine.design.goal import Goal
from gpserve_engine.design.improvement import expects_feasible, towards
from gpserve_engine.design.matching import tolerances
from gpserve_engine.design.posterior import at_posterior
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.design.space_filling import space_filling
from gpserve_engine.design.variance_reduction import pursue
from gpserve_engine.diagnostics.validation import leading
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fields.fit import condition_field
from gpserve_engine.fitting.refit import condition
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.field import Field
from gpserve_engine.uq.summaries import Summary, fit_summary

# A model takes in the runs that came after its fit, unless they are more than this many.
_MOST_LATER_RUNS = 2_000

Aiming = Callable[[DesignRegion, int], aims.Aim]  # for so many runs in a region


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
    named, train = request.outputs(definition), work.rows["train"]
    outputs = named or (work.fitted.output_names if work.fit else definition.output_names)
    current = {each: _current_model(work, request, each) for each in outputs} if work.fit else {}
    by_output = {each: model or work.fitted.model(each) for each, model in current.items()}
    inputs = inputs_to_choose(definition, train, request.keep_relations)
    models = [*by_output.values()]
    warnings, goal = assumptions(definition, inputs), None
    if stated := request.goal(definition):
        goal = goal_of(stated, definition, inputs, partial(_scalar_view, work, by_output))
        models, warnings = [*goal.models], [*about_choices(stated, definition), *warnings]
    regions = regions_of(
        definition, train, inputs, by_output or dict.fromkeys(outputs), needs_all=bool(goal)
    )
    regions = list(_with_points_taken(work, asked, regions))
    aim: Aiming = partial(_aim, request, models, goal)
    if request.inference:
        problem = problem_of(request.inference, definition, inputs, by_output)
        aim = partial(at_posterior, problem, seed=request.seed)
    if definition.fidelities:
        offered = Levels(tuple(regions), _costs(definition, request))
        x, chosen = _at_levels(request, models, aim, offered)
        levels = chosen.tolist()
    else:
        x, levels = _points(request, models, aim, regions[0]), None
    if goal and not expects_feasible(goal, regions[-1], x, request.seed):
        message = (
            "No run so far is likely to be feasible, and none of these points is. They are where "
            "to look; if that goes on, relax a constraint or widen the inputs' ranges."
        )
        warnings.append(Caveat(code="nothing_feasible", message=message))
    if not all(current.values()):
        message = "The fit cannot take in the runs that were added since. Fit again."
        warnings.append(Caveat(code="stale_fit", message=message))
    if any(len(each.failed) for each in regions) and not any(len(k.succeeded) for k in regions):
        message = "Every run so far has failed, so there is no telling where one would succeed."
        warnings.append(Caveat(code="all_runs_failed", message=message))
    return ChosenPoints(x=x, tolerance=tolerances(inputs, x), warnings=warnings, levels=levels)


def _with_points_taken(
    work: Work, asked: SuggestionParameters, regions: list[DesignRegion]
) -> Iterator[DesignRegion]:
    def at(level: int, points: Matrix | list[list[float]], levels: ArrayLike | None) -> Matrix:
        x = np.reshape(points, (-1, len(work.definition.inputs)))
        return x if levels is None else x[np.equal(levels, level)]

    test = work.rows["test"]
    for level, region in enumerate(regions):
        spent = at(level, test.x, test.fidelity), at(level, asked.reported, asked.reported_levels)
        pending = at(level, asked.pending, asked.pending_levels)
        yield replace(region, pending=pending, spent=np.vstack([region.spent, *spent]))


def _costs(definition: Definition, request: NewSuggestions) -> Matrix:
    """Infinite at a fidelity that is not to be suggested."""
    names = definition.fidelities or []
    if definition.costs and request.fidelity is None:
        return np.divide(definition.costs, definition.costs[-1])
    return np.array([1.0 if each == (request.fidelity or names[-1]) else np.inf for each in names])


def _points(
    request: NewSuggestions, models: list[Model], aim: Aiming, region: DesignRegion
) -> Matrix:
    strategy, count, seed = request.strategy, request.count, request.seed
    if strategy == "sobol" or strategy == "latin_hypercube" or strategy == "random":
        return space_filling(region, count, strategy, seed)
    aimed = aim(region, count)
    return aimed.x if len(aimed.x) == count else pursue(models, region, count, aimed)


def _at_levels(request: NewSuggestions, models: list[Model], aim: Aiming, levels: Levels) -> Chosen:
    strategy, count, seed = request.strategy, request.count, request.seed
    if strategy == "sobol" or strategy == "latin_hypercube" or strategy == "random":
        return fill_levels(levels, count, strategy, seed)
    trial = trial_runs(models, levels, count, seed)
    levels, count = levels.reserving(trial), count - len(trial.x)
    if not count:
        return trial
    aimed = aim(levels.region(levels.offered[0]), count)
    return trial.joined(pursue_levels(models, levels, count, aimed))


def _aim(
    request: NewSuggestions,
    models: list[Model],
    goal: Goal | None,
    region: DesignRegion,
    count: int,
) -> aims.Aim:
    strategy, model, seed = request.strategy, leading(models[0]), request.seed
    if request.threshold is not None:
        return aims.along_threshold(model, region, count, request.threshold, seed)
    if goal:
        return aims.at_points(towards(goal, region, count, seed))
    return (aims.at_pivots if strategy == "cholesky" else aims.everywhere)(region, count, seed)


def _scalar_view(work: Work, models: dict[str, Model], output: str, summary: Summary) -> Emulator:
    if isinstance(model := models[output], Field):
        return fit_summary(field_runs_of(work.rows["train"], work.definition, output), summary)
    return model


def _current_model(work: Work, request: NewSuggestions, output: str) -> Model | None:
    """The fit's model, conditioned on today's runs, so that no refit is needed between batches.

    A field's goal or threshold is for a summary of it, which is fitted to today's runs afresh.
    """
    model, source = work.fitted.model(output), (work.rows["train"], work.definition, output)
    if isinstance(model, Field) and request.goal(work.definition):
        return model
    if isinstance(model, Field) and request.threshold is not None:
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
