"""The figures that show a field along its line or over its plane."""

from typing import Any

import numpy as np

from gpserve.figures import fields, pointwise
from gpserve.figures.layout import coordinates_of
from gpserve.figures.parts import Band
from gpserve.figures.pointwise import MOST_INPUTS as MOST_INPUTS
from gpserve.figures.text import Variable
from gpserve.schemas.base import Computed
from gpserve.schemas.statistics import Pointwise
from gpserve.schemas.validation import PointwiseScores, Source
from gpserve.tasks import File, Work, task
from gpserve.tasks.figures.drawing import FigureParameters, deliver, output_named
from gpserve.tasks.figures.views import View, ViewParameters
from gpserve.tasks.validation import Example
from gpserve_engine.diagnostics.validation import TWO_SIGMA

_PATHS = 5


class ErrorParameters(FigureParameters):
    output: str
    source: Source
    count: int
    examples: list[Example]
    pointwise: PointwiseScores


class SpreadParameters(FigureParameters):
    output: str
    mean: list[Computed]
    std: Pointwise
    quantiles: dict[str, list[Computed]]
    threshold: float | None
    notes: list[str]


class ShareParameters(FigureParameters):
    output: str
    first_order: dict[str, list[Computed]]  # by input, in the order to show them
    total: dict[str, list[Computed]]
    notes: list[str]
    shapley: dict[str, list[Computed]] | None = None  # in place of those


@task("figure.field")
def prediction(work: Work, asked: ViewParameters) -> File:
    numbers = fields.FieldAt(**_at_nominal(View(work, asked), include_noise=True))
    return deliver(work, asked, numbers, fields.draw_field)


@task("figure.field_paths")
def sample_paths(work: Work, asked: ViewParameters) -> File:
    view = View(work, asked)
    prior = view.model.prior_paths(view.centre[None], _PATHS, asked.seed)[:, 0]
    numbers = fields.FieldPaths(**_at_nominal(view, include_noise=False), prior_paths=prior)
    return deliver(work, asked, numbers, fields.draw_paths)


def _at_nominal(view: View, *, include_noise: bool) -> dict[str, Any]:
    x = view.centre[None]
    predicted = view.model.predict(x, TWO_SIGMA, include_noise)
    return _field(view.work, view.asked.output) | {
        "nominal": view.nominal,
        "extrapolated": bool(view.model.extrapolated(x)[0]),
        "posterior": Band(predicted.mean[0], predicted.lower[0], predicted.upper[0]),
        "std": predicted.std[0],
        "posterior_paths": view.model.paths(x, _PATHS, view.asked.seed)[:, 0],
    }


def _field(work: Work, name: str) -> dict[str, Any]:
    coordinates = coordinates_of(work.definition.output(name))
    return {"output": output_named(work, name), "coordinates": coordinates}


@task("figure.field_validation")
def errors(work: Work, asked: ErrorParameters) -> File:
    ranked = zip(("Best", "Median", "Worst"), asked.examples, strict=True)
    numbers = pointwise.Errors(
        **_field(work, asked.output),
        source=asked.source,
        count=asked.count,
        runs=[pointwise.HeldOutRun(rank, **dict(run)) for rank, run in ranked],
        rmse=np.array(asked.pointwise.rmse),
        std=np.array(asked.pointwise.std),
        coverage_2sigma=np.array(asked.pointwise.coverage_2sigma),
    )
    return deliver(work, asked, numbers, pointwise.draw_errors)


@task("figure.field_statistics")
def spread(work: Work, asked: SpreadParameters) -> File:
    numbers = pointwise.Spread(
        **_field(work, asked.output),
        mean=np.array(asked.mean),
        std=Band(*np.array([asked.std.value, asked.std.lower, asked.std.upper])),
        quantiles={each: np.array(values) for each, values in asked.quantiles.items()},
        threshold=asked.threshold,
        notes=asked.notes,
    )
    return deliver(work, asked, numbers, pointwise.draw_spread)


@task("figure.field_sensitivity")
def shares(work: Work, asked: ShareParameters) -> File:
    inputs = {each.name: Variable.of(each) for each in work.definition.inputs}
    shown = [
        pointwise.Share(inputs[name], np.array(asked.first_order[name]), np.array(total))
        for name, total in asked.total.items()
    ] + [
        pointwise.Share(inputs[name], None, None, np.array(effect))
        for name, effect in (asked.shapley or {}).items()
    ]
    numbers = pointwise.Shares(
        **_field(work, asked.output), shares=shown, inputs=len(inputs), notes=asked.notes
    )
    return deliver(work, asked, numbers, pointwise.draw_shares)
