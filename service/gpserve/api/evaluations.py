"""Routes for evaluations."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from gpserve.api.bodies import SMALL_BYTES, read_json, read_npz
from gpserve.api.media import SentNpz, WantedForm, npz_content, npz_response
from gpserve.api.openapi import request_body
from gpserve.api.routing import SURROGATE, CurrentNode, Id, IdempotencyKey, Name, Offset, new_router
from gpserve.api.streaming import HeavyStream
from gpserve.api.tables import OR_CSV, SentTable, download_headers, table_bodies
from gpserve.errors import InvalidError
from gpserve.formats.npz_runs import run_members
from gpserve.formats.tables.listings import optional_columns, run_columns
from gpserve.formats.tables.writer import write_csv
from gpserve.schemas.base import MAX_INTEGER
from gpserve.schemas.batches import count_values, read_batch
from gpserve.schemas.evaluations import Evaluation, EvaluationPage, NewEvaluations, Split
from gpserve.schemas.rows import Batch
from gpserve.schemas.surrogates import Definition
from gpserve.schemas.tables import AddedRows
from gpserve.usecases import evaluations, listings
from gpserve.usecases.listings import Listing

router = new_router(f"{SURROGATE}/evaluations", tag="Evaluations")

_MOST_JSON_ROWS = 10_000
_BRIEF_VALUES = 100_000  # are read and written in about 50 ms
_BODIES = table_bodies("xi1,xi2,xi3,tip_deflection\n0,0,0,9.16666667\n") | npz_content(
    "Its members are the fields of the JSON body."
)
_ANSWERS = OR_CSV["content"] | npz_content(
    "It has `total`, `ids`, `x` and `y`, and any `y_std`, `labels`, `fidelity` and `gradients`."
)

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
    openapi_extra=request_body(NewEvaluations, _BODIES),
)
async def add_evaluations(
    node: CurrentNode,
    name: Name,
    request: Request,
    files: SentTable,
    npz: SentNpz,
    split: WhichSplit = "train",
    fidelity: Annotated[
        str | None, Query(description="That of these runs. By default the dearest.")
    ] = None,
    key: IdempotencyKey = None,
) -> AddedRows:
    """Store runs of the simulator, as JSON, arrays or a table. If any row is bad, none is stored.

    A table is CSV, TSV, blank-separated text or xlsx, raw or in a form, and its columns are matched
    by name. When this answers, the rows are on disk. They count from the next fit on.
    """
    if files is not None:
        add_table = partial(evaluations.add_table, node, name, split, files, key, fidelity)
        return await node.compute(add_table)
    body = await request.body()

    def read(definition: Definition) -> Batch:
        if npz is None:
            sent = read_json(NewEvaluations, body, node.settings)
        else:  # a list can be sent back as it came
            sent = read_npz(NewEvaluations, npz, node.settings, ignored=("total", "ids"))
        rows = max(len(each or ()) for each in (sent.y, sent.y_std, sent.gradients))
        values = count_values(rows, definition, gradients=sent.gradients is not None)
        node.settings.enforce("max_batch_values", values, "values, null or not,", "Split the runs")
        return read_batch(sent, definition)

    add = partial(evaluations.add, node, name, split, read, key, fidelity)
    is_small = len(body) <= SMALL_BYTES and npz is None  # which may inflate
    added = await (run_in_threadpool(add) if is_small else node.compute(add))
    return AddedRows(**added.model_dump())


@router.get("", response_model=EvaluationPage, responses={200: {"content": _ANSWERS}})
async def list_evaluations(
    node: CurrentNode,
    name: Name,
    form: WantedForm,
    split: WhichSplit = "train",
    offset: Offset = 0,
    limit: Annotated[
        int | None,
        Query(
            ge=1,
            le=MAX_INTEGER,
            description=(
                f"The size of the page. As JSON up to {_MOST_JSON_ROWS:,}, and by default 1,000, "
                "or fewer of large fields. In another form, by default all rows."
            ),
        ),
    ] = None,
    fit: AsSeenBy = None,
    withdrawn: Annotated[bool, Query(description="List the withdrawn rows instead.")] = False,
    fidelity: Annotated[str | None, Query(description="List only this fidelity's rows.")] = None,
) -> EvaluationPage | Response:
    """The rows of one split, in order of id: as JSON, arrays or a table that can be sent back."""
    which: dict[str, Any] = {"fit": fit, "withdrawn": withdrawn, "fidelity": fidelity}
    which |= {"offset": offset, "limit": limit}
    if form == "json":
        if limit and limit > _MOST_JSON_ROWS:
            raise InvalidError(
                f"limit is {limit:,}, and a page of JSON has at most {_MOST_JSON_ROWS:,} rows. "
                "Ask for fewer, or for format=csv or format=npz."
            )
        return await run_in_threadpool(listings.page, node, name, split, **which)
    rows = await run_in_threadpool(listings.choose, node, name, split, **which)
    is_brief, headers = rows.values <= _BRIEF_VALUES, download_headers(f"{name}-{split}.csv")
    if form == "npz":
        return await node.compute(partial(_as_arrays, rows), brief=is_brief)
    if not is_brief:
        return HeavyStream(node, _as_csv(rows), headers, "text/csv")
    content = await node.compute(lambda: b"".join(_as_csv(rows)), brief=True)
    return Response(content, 200, headers, "text/csv")


def _as_arrays(listing: Listing) -> Response:
    members = run_members(listing.whole(), listing.surrogate.definition)
    return npz_response({"total": listing.total, "ids": listing.ids} | members)


def _as_csv(listing: Listing) -> Iterator[bytes]:
    """The rows are read twice, since any of them may call for a column in the header."""
    definition = listing.surrogate.definition
    optional = {name for rows in listing.parts() for name in optional_columns(definition, rows)}
    for index, rows in enumerate(listing.parts()):
        yield write_csv(run_columns(definition, rows, optional), header=index == 0).encode()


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
