"""Routes for evaluations."""

from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from gpserve.api.bodies import SMALL_BYTES, read_json
from gpserve.api.media import WantsCsv
from gpserve.api.openapi import request_body
from gpserve.api.routing import SURROGATE, CurrentNode, Id, IdempotencyKey, Name, Offset, new_router
from gpserve.api.tables import OR_CSV, SentTable, csv_response, table_bodies
from gpserve.formats.tables import listings
from gpserve.schemas.base import MAX_INTEGER
from gpserve.schemas.batches import count_values, read_batch
from gpserve.schemas.evaluations import Evaluation, EvaluationPage, NewEvaluations, Split
from gpserve.schemas.rows import Batch
from gpserve.schemas.surrogates import Definition
from gpserve.schemas.tables import AddedRows
from gpserve.usecases import evaluations

router = new_router(f"{SURROGATE}/evaluations", tag="Evaluations")

WhichSplit = Annotated[
    Split, Query(description="Fits learn from `train`. Validation checks them against `test`.")
]
AsSeenBy = Annotated[
    int | None, Query(ge=1, le=MAX_INTEGER, description="List the rows as this fit saw them.")
]


@router.post(
    "",
    status_code=201,
    response_model_exclude_unset=True,
    openapi_extra=request_body(
        NewEvaluations, table_bodies("xi1,xi2,xi3,tip_deflection\n0,0,0,9.16666667\n")
    ),
)
async def add_evaluations(
    node: CurrentNode,
    name: Name,
    request: Request,
    files: SentTable,
    split: WhichSplit = "train",
    fidelity: Annotated[
        str | None, Query(description="That of these runs. By default the dearest.")
    ] = None,
    key: IdempotencyKey = None,
) -> AddedRows:
    """Store runs of the simulator, as JSON or as a table. If any row is bad, none is stored.

    A table is CSV, TSV, blank-separated text or xlsx, raw or in a form, and its columns are matched
    by name. When this answers, the rows are on disk. They count from the next fit on.
    """
    if files is not None:
        add_table = partial(evaluations.add_table, node, name, split, files, key, fidelity)
        return await node.compute(add_table)
    body = await request.body()

    def read(definition: Definition) -> Batch:
        sent = read_json(NewEvaluations, body, node.settings)
        rows = max(len(each or ()) for each in (sent.y, sent.y_std, sent.gradients))
        values = count_values(rows, definition, gradients=sent.gradients is not None)
        node.settings.enforce("max_batch_values", values, "values, null or not,", "Split the runs")
        return read_batch(sent, definition)

    add = partial(evaluations.add, node, name, split, read, key, fidelity)
    added = await (run_in_threadpool(add) if len(body) <= SMALL_BYTES else node.compute(add))
    return AddedRows(**added.model_dump())


@router.get("", response_model=EvaluationPage, responses={200: OR_CSV})
def list_evaluations(
    node: CurrentNode,
    name: Name,
    as_csv: WantsCsv,
    split: WhichSplit = "train",
    offset: Offset = 0,
    limit: Annotated[
        int | None,
        Query(
            ge=1,
            le=10_000,
            description="The size of the page: 1,000, or fewer of large fields; as CSV all rows.",
        ),
    ] = None,
    fit: AsSeenBy = None,
    withdrawn: Annotated[bool, Query(description="List the withdrawn rows instead.")] = False,
    fidelity: Annotated[str | None, Query(description="List only this fidelity's rows.")] = None,
) -> EvaluationPage | Response:
    """The rows of one split, in order of id: a page of JSON, or a table that can be sent back."""
    which: dict[str, Any] = {"fit": fit, "withdrawn": withdrawn, "fidelity": fidelity}
    if not as_csv:
        return evaluations.page(node, name, split, offset=offset, limit=limit, **which)
    definition, rows = evaluations.load(node, name, split, offset=offset, limit=limit, **which)
    return csv_response(listings.run_columns(definition, rows), f"{name}-{split}.csv")


@router.get("/{id}")
def read_evaluation(node: CurrentNode, name: Name, id: Id) -> Evaluation:
    """One row, even if it has been withdrawn."""
    return evaluations.get(node, name, id)


@router.delete("/{id}", status_code=204)
def withdraw_evaluation(node: CurrentNode, name: Name, id: Id) -> None:
    """Keep a wrong row out of later fits. Earlier fits do not change, and it stays on record."""
    evaluations.withdraw(node, name, id)


@router.post("/{id}/restore")
def restore_evaluation(node: CurrentNode, name: Name, id: Id) -> Evaluation:
    """Bring a withdrawn run back, under a new id. A run that is in use is answered as it is."""
    return evaluations.restore(node, name, id)
