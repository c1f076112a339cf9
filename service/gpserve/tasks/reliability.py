"""What a threshold adds to the statistics of an output."""

from gpserve.schemas import statistics as schemas
from gpserve.schemas.surrogates import Definition
from gpserve.tasks.estimates import as_cell, as_estimate, as_lists
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.uq.design_points import DesignPoint, NoDesignPointError, design_points
from gpserve_engine.uq.reliability import probabilities

_SEVERAL = (
    "The threshold can be passed in several ways, each with a design point of its own. FORM's "
    "index is that of one way, while the probability and the generalised index count them all."
)


def reliability_of(
    definition: Definition,
    model: Emulator,
    inputs: Inputs,
    threshold: float,
    *,
    include_noise: bool,
    seed: int,
) -> schemas.Reliability:
    chances = probabilities(model, inputs, threshold, include_noise=include_noise, seed=seed)
    try:
        found = design_points(model, inputs, threshold, chances, seed=seed)
        note = _SEVERAL if len(found) > 1 else None
    except NoDesignPointError as reason:
        found, note = [], f"There is no design point, as {reason}."
    points = [_design_point(each, definition) for each in found]
    return schemas.Reliability(
        probability_above=as_estimate(chances.above),
        probability_below=as_estimate(chances.below),
        rare_side="above" if chances.side > 0 else "below",
        reliability_index=as_estimate(chances.index),
        design_point=points[0] if points else None,
        other_design_points=points[1:],
        design_point_note=note,
    )


def _design_point(point: DesignPoint, definition: Definition) -> schemas.DesignPoint:
    inputs = definition.inputs
    x, lower, upper = (
        {each.name: as_cell(value, each) for each, value in zip(inputs, values, strict=True)}
        for values in as_lists(point.x).values()
    )
    return schemas.DesignPoint(
        x=x,
        lower=lower,
        upper=upper,
        importance={
            name: None if point.is_held[j] else as_estimate(point.importance.take(j))
            for j, name in enumerate(x)
        },
        form_index=as_estimate(point.index),
        extrapolated=point.is_extrapolated,
    )
