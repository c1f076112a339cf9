"""Routes for evaluations."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool

from gpserve import evaluations
from gpserve.api.bodies import SMALL_BYTES, read_json
from gpserve.api.openapi import request_body
from gpserve.api.routing import SURROGATE, CurrentNode, Id, IdempotencyKey, Name, Offset, new_router
from gpserve.rows import Batch
from gpserve.schemas.base import MAX_INTEGER
from gpserve.schemas.evaluations import Added, Evaluation, EvaluationPage, NewEvaluations, Split
from gpserve.schemas.surrogates import Definition

router = new_router(f"{SURROGATE}/evaluations", tag="Evaluations")

WhichSplit = Annotated[
    Split, Query(description="Fits learn from `train`. Validation checks them against `test`.")
]
AsSeenBy = Annotated[
    int | None, Query(ge=1, le=MAX_INTEGER, description="List the rows as this fit saw them.")
]


@router.post("", status_code=201, openapi_extra=request_body(NewEvaluations))
async def add_evaluations(
    node: CurrentNode,
    name: Name,
    request: Request,
    split: WhichSplit = "train",
    key: IdempotencyKey = None,
) -> Added:
    """Store runs of the simulator. If any row is bad, none is stored.

    When this answers, the rows are on disk. They count from the next fit on.
    """
    body = await request.body()

    def read(definition: Definition) -> Batch:
        return evaluations.read_batch(read_json(NewEvaluations, body, node.settings), definition)

    add = partial(evaluations.add, node, name, split, read, key)
    return await (run_in_threadpool(add) if len(body) <= SMALL_BYTES else node.compute(add))


@router.get("")
def list_evaluations(
    node: CurrentNode,
    name: Name,
    split: WhichSplit = "train",
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=10_000, description="The size of the page.")] = 1_000,
    fit: AsSeenBy = None,
    withdrawn: Annotated[bool, Query(description="List the withdrawn rows instead.")] = False,
) -> EvaluationPage:
    """The rows of one split, in order of id, a page at a time."""
    return evaluations.page(
        node, name, split, offset=offset, limit=limit, fit=fit, withdrawn=withdrawn
    )


@router.get("/{id}")
def read_evaluation(node: CurrentNode, name: Name, id: Id) -> Evaluation:
    """One row, even if it has been withdrawn."""
    return evaluations.get(node, name, id)


@router.delete("/{id}", status_code=204)
def withdraw_evaluation(node: CurrentNode, name: Name, id: Id) -> None:
    """Keep a wrong row out of later fits. Earlier fits do not change, and it stays on record."""
    evaluations.withdraw(node, name, id)
