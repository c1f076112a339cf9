"""The route for figures."""

from typing import Annotated

from fastapi import Path, Query, Response

from gpserve.api.analyses import MAY_BE_PENDING, as_response
from gpserve.api.routing import SURROGATE, CurrentNode, FitNumber, Name, Wait, new_router
from gpserve.api.statistics import QueryOverrides
from gpserve.schemas.base import MAX_INTEGER
from gpserve.schemas.figures import FigureQuery, Format
from gpserve.schemas.validation import Source
from gpserve.usecases import figures

router = new_router(SURROGATE, tag="Figures")

_BINARY = {"schema": {"type": "string", "format": "binary"}}
_CONTENT = {
    "image/png": _BINARY,
    "image/svg+xml": _BINARY,
    "application/json": {"schema": {"type": "object"}},
}
# An SVG that is opened by itself is a document, which could otherwise run scripts.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"

FigureName = Annotated[
    str,
    Path(
        json_schema_extra={"enum": list(figures.RECIPES)},
        openapi_examples={"cross-sections": {"value": "cross-sections"}},
    ),
]
FigureFormat = Annotated[
    Format,
    Path(description="json gives the numbers.", openapi_examples={"png": {"value": "png"}}),
]
Inputs = Annotated[
    list[str] | None,
    Query(description="The inputs to show. By default, the most influential."),
]
Nominal = Annotated[
    list[str] | None,
    Query(
        description="Where the other inputs are held: a value for every input, as `1,0,0.5`, or "
        "items of `NAME:VALUE`. A level is its text. By default, each input's median, or its "
        "commonest level."
    ),
]


@router.get(
    "/figures/{figure}.{format}",
    response_class=Response,
    responses={**MAY_BE_PENDING, 200: {"description": "The figure.", "content": _CONTENT}},
)
async def draw_figure(
    node: CurrentNode,
    name: Name,
    figure: FigureName,
    format: FigureFormat,
    overrides: QueryOverrides,
    fit: FitNumber = None,
    output: Annotated[str | None, Query(description="By default, the first.")] = None,
    inputs: Inputs = None,
    nominal: Nominal = None,
    point: Annotated[
        int | None,
        Query(
            ge=0,
            le=MAX_INTEGER,
            description="For cross-sections and uncertainty-map of a field: the index of the value "
            "to show. By default, the one that varies most.",
        ),
    ] = None,
    source: Annotated[
        Source | None,
        Query(description="For the figures of validation. By default test, given 30 runs."),
    ] = None,
    threshold: Annotated[
        float | None, Query(allow_inf_nan=False, description="For statistics: a limit to mark.")
    ] = None,
    seed: Annotated[int, Query(ge=0, lt=2**32, description="For random paths.")] = 0,
    answer: Annotated[
        int | None,
        Query(
            ge=1,
            le=MAX_INTEGER,
            description="For optimum and posterior: the answer's `id`. By default, the newest.",
        ),
    ] = None,
    wait: Wait = 30,
) -> Response:
    """A figure of one output, in your own names and units. It is drawn on the workers, and kept."""
    query = FigureQuery(
        format,
        fit,
        output,
        point=point,
        source=source,
        threshold=threshold,
        overrides=overrides,
        seed=seed,
        answer=answer,
        wait=wait,
    )
    drawn = await figures.draw(
        node, name, figure, query, inputs=inputs or (), nominal=nominal or ()
    )
    response = as_response(drawn)
    response.headers["Content-Security-Policy"] = _POLICY
    return response
