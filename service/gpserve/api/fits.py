"""Routes for fits."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool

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
from gpserve.schemas.fits import Fit, FitPage, FitRequest
from gpserve.usecases import fits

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

    Send `{}` to have everything chosen from the data. Poll `Location`, or pass `wait`. Unless a
    fit is pinned, predictions use the new one as soon as it has succeeded.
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


@router.get("/{number}")
async def read_fit(node: CurrentNode, name: Name, number: Id, wait: Wait = 0) -> Fit:
    """A fit's state and progress and, once it has ended, what it chose for each output."""
    return await fits.wait_for(node, name, number, wait)


@router.post("/{number}/cancel")
def cancel_fit(node: CurrentNode, name: Name, number: Id) -> Fit:
    """Stop a fit that is queued or running. One that has succeeded or failed gives 409."""
    return fits.cancel(node, name, number)
