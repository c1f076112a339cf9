"""Find the best design, and say what the answer rests on."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from gpserve.errors import ConflictError, InvalidError
from gpserve.schemas import optimum as schemas
from gpserve.schemas.base import Caveat
from gpserve.schemas.optimum import NewOptimum, Optimum
from gpserve.schemas.points import write_points
from gpserve.schemas.predictions import OutputPrediction
from gpserve.schemas.rows import quoted
from gpserve.schemas.statistics import Estimate, Summary
from gpserve.schemas.surrogates import Definition
from gpserve.tasks import Work, caveats, task
from gpserve.tasks.inputs import assumptions
from gpserve.tasks.outputs import scalar_view
from gpserve.tasks.regions import inputs_to_choose, regions_of
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.marginals import Fixed
from gpserve_engine.design.goal import Constraint, Goal, Limit, Objective
from gpserve_engine.design.optimum import Designs, find_optimum
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.wording import listed

_NOTABLE_HEADROOM = 0.01
_RANGES = {"uniform", "loguniform", "discrete", "constant"}  # which say what may be chosen


@task("optimum")
def find(work: Work, asked: NewOptimum) -> Optimum:
    definition, rows, fitted = work.definition, work.rows["seen"], work.fitted
    inputs = inputs_to_choose(definition, rows, asked.keep_relations)
    goal = goal_of(asked, definition, inputs, partial(scalar_view, work))
    models = fitted.only(asked.outputs).models
    *cheaper, region = regions_of(definition, rows, inputs, models, needs_all=True)
    found = find_optimum(goal, replace(region, cheaper=tuple(cheaper)), asked.count, asked.seed)
    doubts = list(_doubts(asked, found))
    assert work.fit is not None
    return Optimum(
        id=work.id,
        fit=work.fit.number,
        inputs=list(definition.input_names),
        x=write_points(found.x, definition),
        outputs={
            name: OutputPrediction(**{key: each.tolist() for key, each in arrays.items()})
            for name, arrays in fitted.predict(found.x).items()
        },
        extrapolated=fitted.extrapolated(found.x).tolist(),
        objectives=[
            [Estimate(**vars(each.take(row))) for each in found.objectives]
            for row in range(len(found.x))
        ],
        constraints=found.chances.tolist(),
        feasible=found.feasible.tolist(),
        look_at=next(iter(write_points(found.promising, definition)), None) if doubts else None,
        warnings=[
            *doubts,
            *_about_runs(asked, goal, bool(len(region.failed))),
            *_about_scenarios(work, goal, found),
            *about_choices(asked, definition),
            *assumptions(definition, inputs),
        ],
    )


def goal_of(
    asked: schemas.Goal,
    definition: Definition,
    inputs: Inputs,
    view: Callable[[str, Summary], Emulator],
) -> Goal:
    """`view` gives the model of a scalar, or of a summary of a field."""
    view = cache(view)

    def model(term: schemas.Objective | schemas.Constraint, usual: Summary) -> Emulator:
        is_field = definition.output(term.output).is_field
        return view(term.output, (term.summary or usual) if is_field else "maximum")

    def limits(term: schemas.Constraint) -> Iterator[Limit]:
        if term.lower is not None:
            yield Limit(model(term, "minimum"), 1, term.lower)
        if term.upper is not None:
            yield Limit(model(term, "maximum"), -1, term.upper)

    signs, names = {"minimise": -1, "maximise": 1}, np.array(definition.input_names)
    goal = Goal(
        inputs,
        [Objective(model(each, "maximum"), signs[each.goal]) for each in asked.objectives],
        [Constraint(list(limits(each)), each.probability) for each in asked.constraints],
        np.flatnonzero(np.isin(names, asked.uncertain)),
    )
    if not inputs.only(goal.chosen).varying:
        raise ConflictError("No input that may be chosen varies. Declare their distributions.")
    for each in inputs.mixtures:
        if 0 < np.isin(each.columns, goal.uncertain).sum() < len(each.columns):
            raise InvalidError(
                f"{quoted(names[each.columns].tolist())} have a fixed sum, so all of them are "
                "uncertain or none is."
            )
    return goal


def about_choices(asked: schemas.Goal, definition: Definition) -> Iterator[Caveat]:
    if names := [
        each.name
        for each in definition.inputs
        if each.distribution and each.distribution.type not in _RANGES
        if each.name not in asked.uncertain
    ]:
        message = (
            f"The distribution of {quoted(names)} is taken as a range to choose from, out to "
            "about 3 stds. List under uncertain any input that is not yours to choose."
        )
        yield Caveat(code="random_input_chosen", message=message)


def _doubts(asked: NewOptimum, found: Designs) -> Iterator[Caveat]:
    """Those that more runs could settle."""
    remedy = "look_at, or suggestions with this goal"
    pairs = zip(asked.constraints, found.chances.min(axis=0), strict=True)
    if missed := [
        f"{each.label} holds with probability {chance:.3g}, not {each.probability:g}"
        for each, chance in pairs
        if chance < each.probability
    ]:
        message = (
            f"No design is likely to be feasible. At the closest one, {listed(missed)}. "
            "Relax a constraint, or widen the inputs' ranges."
        )
        if len(found.promising):
            message += f" Or run {remedy}: the fit may be wrong."
        yield Caveat(code="nothing_feasible", message=message)
    elif found.headroom > _NOTABLE_HEADROOM:
        message = f"The runs so far leave room for a better design. Run {remedy}, and fit again."
        yield Caveat(code="not_converged", message=message)


def _about_runs(asked: NewOptimum, goal: Goal, any_failed: bool) -> Iterator[Caveat]:
    notices = {each.code for model in goal.models for each in model.warnings}
    if "no_skill" in notices:
        message = f"The fit does not predict all of {quoted(asked.outputs)}: see its validation."
        yield Caveat(code="no_skill", message=message)
    if any_failed:
        message = "Designs near runs that failed, or that were set aside, are left out."
        if asked.uncertain:
            message += (
                " That is judged at the uncertain inputs' medians: a failure at other values does "
                "not count against a constraint."
            )
        yield Caveat(code="failed_runs", message=message)


def _about_scenarios(work: Work, goal: Goal, found: Designs) -> Iterator[Caveat]:
    """What statistics would warn of, over the uncertain inputs. Each kind once."""
    if not len(goal.uncertain):
        return
    marginals, warnings = list(goal.inputs.marginals), dict[str, Caveat]()
    for model in goal.models:
        # Whether the design itself is among the runs is said row by row.
        held = np.clip(found.x[0], model.support.lower, model.support.upper)
        for j in goal.chosen:
            marginals[j] = Fixed(held[j])
        inputs = replace(goal.inputs, marginals=marginals)
        warnings |= {each.code: each for each in caveats.about_runs(work, model, inputs)}
    yield from (each for code, each in warnings.items() if code not in {"failed_runs", "set_aside"})
