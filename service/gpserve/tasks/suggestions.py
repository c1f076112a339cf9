"""Choose the points of one request for suggestions."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from gpserve.errors import ConflictError
from gpserve.schemas.base import Caveat
from gpserve.schemas.rows import Matrix
from gpserve.schemas.suggestions import NewSuggestions
from gpserve.tasks import Array, Payload, Work, task
from gpserve.tasks.fits import runs_of
from gpserve.tasks.inputs import assumptions, inputs_of
from gpserve_engine.data.runs import Runs
from gpserve_engine.design import variance_reduction
from gpserve_engine.design.improvement import expected_improvement
from gpserve_engine.design.matching import tolerances
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.design.space_filling import space_filling
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.refit import condition
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.relations import find_relations, nearest

# A model takes in the runs that came after its fit, unless they are more than this many.
_MOST_LATER_RUNS = 2_000


class SuggestionParameters(Payload):
    request: NewSuggestions
    pending: list[list[float]]
    reported: list[list[float]]


class ChosenPoints(Payload):
    x: Array  # (count, inputs)
    tolerance: Array  # (count, inputs): how far from `x` a run may be, and still report it
    warnings: list[Caveat]


@task("suggestions")
def choose(work: Work, asked: SuggestionParameters) -> ChosenPoints:
    request = asked.request
    if request.output is not None:
        outputs: tuple[str, ...] = (request.output,)
    else:
        outputs = work.fitted.output_names if work.fit else work.definition.output_names
    current = {each: _current_model(work, each) for each in outputs} if work.fit else {}
    models = [model or work.fitted.model(each) for each, model in current.items()]
    region = _region(work, asked, outputs, models)
    x, warnings = _points(request, models, region), assumptions(work.definition, region.inputs)
    if not all(current.values()):
        message = "The fit cannot take in the runs that were added since. Fit again."
        warnings.append(Caveat(code="stale_fit", message=message))
    if len(region.failed) and not len(region.succeeded):
        message = "Every run so far has failed, so there is no telling where one would succeed."
        warnings.append(Caveat(code="all_runs_failed", message=message))
    return ChosenPoints(x=x, tolerance=tolerances(region.inputs, x), warnings=warnings)


def _region(
    work: Work, asked: SuggestionParameters, outputs: tuple[str, ...], models: list[Emulator]
) -> DesignRegion:
    train, test = work.rows["train"], work.rows["test"]
    inputs = inputs_of(work.definition, train.x)
    if not inputs.varying:
        raise ConflictError(
            "No input varies, so there is only one point to run. Declare the inputs' distributions."
        )
    if asked.request.keep_relations and len(train):
        relations = find_relations(Runs(train.x, np.zeros(len(train))))
        inputs = replace(inputs, relation=partial(nearest, relations))
    pending, reported = (
        np.reshape(points, (-1, len(inputs))) for points in (asked.pending, asked.reported)
    )
    missing = np.isnan(train.y[:, [work.definition.output_names.index(each) for each in outputs]])
    for column, model in enumerate(models):
        missing[:, column] |= np.isin(train.ids, model.set_aside)
    failed = missing.all(axis=1)  # a run that gave any of these outputs was worth making
    spent = np.vstack([test.x, reported])
    return DesignRegion(inputs, train.x[~failed], train.x[failed], pending, spent)


def _points(request: NewSuggestions, models: list[Emulator], region: DesignRegion) -> Matrix:
    strategy, count, seed = request.strategy, request.count, request.seed
    if strategy == "sobol" or strategy == "latin_hypercube" or strategy == "random":
        return space_filling(region, count, strategy, seed)
    if request.threshold is not None:
        return variance_reduction.near_threshold(models[0], region, count, request.threshold, seed)
    if strategy in ("minimise", "maximise"):
        sign = 1 if strategy == "maximise" else -1
        return expected_improvement(models[0], region, count, sign, seed)
    if strategy == "cholesky":
        return variance_reduction.pivoted_cholesky(models, region, count, seed)
    return variance_reduction.integrated_variance(models, region, count, seed)


def _current_model(work: Work, output: str) -> Emulator | None:
    """The fit's model, conditioned on today's runs, so that no refit is needed between batches."""
    model = work.fitted.model(output)
    runs = runs_of(work.rows["train"], work.definition, output)
    usable = runs.usable()
    if set(usable.row_ids) == {*model.runs.row_ids, *model.set_aside}:
        return model
    if len(usable) <= len(model.runs) + _MOST_LATER_RUNS:
        with suppress(EngineError):  # the new runs contradict the hyperparameters
            return condition(model, runs)
    return None
