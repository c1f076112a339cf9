"""Routes for fits."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool

from gpserve.api.analyses import MAY_BE_PENDING
from gpserve.api.routing import (
    SURROGATE,
    CurrentNode,
    Id,
    IdempotencyKey,
    Name,
    Offset,
    Wait,
    new_router,
)
from gpserve.schemas.base import Number
from gpserve.schemas.comparisons import MOST_FITS, Comparison
from gpserve.schemas.evaluations import Changes
from gpserve.schemas.fits import Fit, FitPage, FitRequest
from gpserve.usecases import comparisons, fits

router = new_router(f"{SURROGATE}/fits", tag="Fits")


@router.post("", status_code=202)
async def start_fit(
    node: CurrentNode,
    name: Name,
    options: FitRequest,
    response: Response,
    wait: Wait = 0,
    key: IdempotencyKey = None,
) -> Fit:
    """Fit a model of each output to the training rows as they are now, in the background.

    Send `{}` to have everything chosen from the data. Poll `Location`, or pass `wait`. Predictions
    use the new fit as soon as it has succeeded, unless one is pinned or they would lose an output.
    """
    number = await run_in_threadpool(fits.start, node, name, options, key)
    response.headers["Location"] = f"/v1/surrogates/{name}/fits/{number}"
    return await fits.wait_for(node, name, number, wait)


@router.get("")
def list_fits(
    node: CurrentNode,
    name: Name,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=1_000, description="The size of the page.")] = 100,
) -> FitPage:
    """A surrogate's fits, newest first, a page at a time."""
    return fits.page(node, name, offset=offset, limit=limit)


@router.get("/comparison", responses=MAY_BE_PENDING)
async def compare_fits(
    node: CurrentNode,
    name: Name,
    numbers: Annotated[
        list[Number] | None,
        Query(
            alias="fits",
            max_length=MOST_FITS,
            description="Repeat it for each fit. By default, the two newest that succeeded.",
        ),
    ] = None,
    output: Annotated[str | None, Query(description="One output's name. By default, all.")] = None,
    wait: Wait = 30,
) -> Comparison:
    """The errors of several fits on the same runs.

    Those are the test runs, given 30, or else the training runs that all the fits saw, each left
    out in turn.
    """
    return await comparisons.compare(node, name, numbers or (), output, wait)


@router.get("/{number}")
async def read_fit(node: CurrentNode, name: Name, number: Id, wait: Wait = 0) -> Fit:
    """A fit's state and progress and, once it has ended, what it chose for each output."""
    return await fits.wait_for(node, name, number, wait)


@router.delete("/{number}", status_code=204)
def delete_fit(node: CurrentNode, name: Name, number: Id) -> None:
    """Delete a fit for good. Its number is not used again. The fit that is served gives 409."""
    fits.delete(node, name, number)


@router.get("/{number}/changes")
def read_changes(node: CurrentNode, name: Name, number: Id) -> Changes:
    """How many training runs were added, and how many withdrawn, since a fit was requested."""
    return fits.changes_since(node, name, number)


@router.post("/{number}/cancel")
def cancel_fit(node: CurrentNode, name: Name, number: Id) -> Fit:
    """Stop a fit that is queued or running. One that has succeeded or failed gives 409."""
    return fits.cancel(node, name, number)
