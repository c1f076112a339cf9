"""Routes that say what to run next."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from gpserve.api.analyses import MAY_BE_PENDING
from gpserve.api.bodies import json_response
from gpserve.api.media import WantsCsv
from gpserve.api.routing import (
    SURROGATE,
    CurrentNode,
    FitNumber,
    Id,
    IdempotencyKey,
    Name,
    Offset,
    Wait,
    new_router,
)
from gpserve.api.tables import OR_CSV, csv_response
from gpserve.errors import InvalidError
from gpserve.formats.tables.listings import suggestion_columns
from gpserve.runtime.node import Node
from gpserve.schemas.base import Number
from gpserve.schemas.points import Cell
from gpserve.schemas.suggestions import (
    MOST_PENDING,
    NewSuggestions,
    Released,
    SuggestionPage,
    Suggestions,
    SuggestionState,
)
from gpserve.usecases import suggestions
from gpserve.usecases.analyses import Pending

router = new_router(f"{SURROGATE}/suggestions", tag="Suggestions")


@router.post("", response_model=Suggestions, responses={200: OR_CSV, **MAY_BE_PENDING})
async def suggest(
    node: CurrentNode,
    name: Name,
    request: NewSuggestions,
    as_csv: WantsCsv,
    fit: FitNumber = None,
    wait: Wait = 30,
    key: IdempotencyKey = None,
) -> Response:
    """Choose points to run next, and reserve them.

    No other caller gets them, or points next to them, until they are reported, released or
    expired. To report one, post its evaluation as usual. Regions where runs failed are avoided.
    """
    request_id = await run_in_threadpool(suggestions.ask, node, name, request, fit, key)
    return await _answer(node, name, request_id, wait, as_csv)


@router.get("/requests/{id}", response_model=Suggestions, responses={200: OR_CSV, **MAY_BE_PENDING})
async def read_suggestions(
    node: CurrentNode, name: Name, id: Id, as_csv: WantsCsv, wait: Wait = 30
) -> Response:
    """The points of an earlier request, whose `Location` leads here. Reserves nothing twice."""
    return await _answer(node, name, id, wait, as_csv)


async def _answer(node: Node, name: str, request_id: int, wait: float, as_csv: bool) -> Response:
    try:
        found = await suggestions.answer(node, name, request_id, wait)
    except Pending as waiting:
        waiting.location = f"{waiting.location}{'?format=csv' if as_csv else ''}"
        raise
    if as_csv:
        return _table(name, found.inputs, found.ids, found.x, found.fidelity, found.fit)
    return json_response(found.model_dump(mode="json"))


@router.get("", response_model=SuggestionPage, responses={200: OR_CSV})
def list_suggestions(
    node: CurrentNode,
    name: Name,
    as_csv: WantsCsv,
    state: Annotated[SuggestionState, Query(description="Which points to list.")] = "pending",
    offset: Offset = 0,
    limit: Annotated[
        int, Query(ge=1, le=MOST_PENDING, description="The size of the page.")
    ] = MOST_PENDING,
) -> Response:
    """The points that are pending, or in another state, oldest first."""
    page = suggestions.page(node, name, state, offset=offset, limit=limit)
    if as_csv:
        ids, x = [each.id for each in page.items], [each.x for each in page.items]
        return _table(name, page.inputs, ids, x, [each.fidelity for each in page.items])
    return json_response(page.model_dump(mode="json"))


@router.delete("")
def release_suggestions(
    node: CurrentNode,
    name: Name,
    request: Request,
    id: Annotated[
        list[Number] | None,
        Query(max_length=1_000, description="A point to release; may be repeated."),
    ] = None,
) -> Released:
    """Give up pending points, so that their places can be suggested again. Without `id`, all."""
    if unknown := request.query_params.keys() - {"id"}:  # a misspelt id would release them all
        raise InvalidError(f"The parameter {min(unknown)[:100]!r} is unknown: use id.")
    return suggestions.release(node, name, id)


@router.delete("/{id}", status_code=204)
def release_suggestion(node: CurrentNode, name: Name, id: Id) -> None:
    """Give up one pending point. If it has already ended, nothing changes."""
    suggestions.release(node, name, [id])


def _table(
    name: str,
    inputs: Sequence[str],
    ids: Sequence[int],
    x: Sequence[Sequence[Cell]],
    fidelity: Sequence[str | None] | None,
    fit: int | None = None,
) -> Response:
    columns = suggestion_columns(inputs, ids, x, fidelity)
    return csv_response(columns, f"{name}-suggestions.csv", fit=fit)
