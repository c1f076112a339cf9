"""The calls that store and read the runs of a simulator."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray

from gpserve.client.arrays import read_members
from gpserve.client.batches import body, digest, parts, take, to_batch, to_dataset
from gpserve.client.resources import File, Resources, listed, path_of
from gpserve.client.rows import Rows
from gpserve.errors import ServiceError
from gpserve.formats.npz_runs import text_values
from gpserve.formats.tables.names import join_names
from gpserve.formats.tables.ranges import quote
from gpserve.schemas.batches import check_batch, count_values
from gpserve.schemas.evaluations import Evaluation, Split
from gpserve.schemas.rows import Batch, Dataset
from gpserve.schemas.surrogates import Definition
from gpserve.schemas.tables import AddedRows

_ROWS_A_PAGE, _VALUES_A_PAGE = 50_000, 2_000_000


class Evaluations(Resources):
    """The part of `Client` that keeps runs."""

    def add(
        self,
        name: str,
        x: Rows,
        y: Rows | None = None,
        *,
        y_std: Rows | None = None,
        labels: Sequence[str | None] | None = None,
        fidelity: str | Sequence[str] | None = None,
        gradients: Rows | None = None,
        split: Split = "train",
    ) -> AddedRows:
        """Store runs, all or none. NaN in `y` is a failed run; one data frame can hold x and y.

        `fidelity` is one for all runs, or one for each. `gradients` are (runs, outputs, inputs).
        More than a request holds go in parts. An error then says how many were stored, and the
        same call again stores only the others.
        """
        definition = self.definition(name)
        batch = to_batch(definition, x, y, y_std, labels, fidelity, gradients)
        return self.add_batch(definition, batch, split)

    def add_batch(
        self,
        definition: Definition,
        batch: Batch,
        split: Split = "train",
        *,
        key: str | None = None,
    ) -> AddedRows:
        """Many runs go in several requests, so all are checked before the first.

        A few that are sent again with the same idempotency `key` are stored once.
        """
        check_batch(batch, definition)
        path = f"{path_of(definition.name)}/evaluations"

        def send(runs: Batch, key: str | None) -> AddedRows:
            sent = body(runs, definition)
            response = self.request("POST", path, params={"split": split}, key=key, **sent)
            return AddedRows.model_validate_json(response.content)

        if len(planned := parts(batch, definition)) == 1:
            return send(batch, key)
        # The same runs get the same keys in any process, until a run is withdrawn: it may be one
        # of these, which is then wanted again.
        asked = {"split": split, "withdrawn": True, "limit": 1}
        withdrawn = self.request("GET", path, params=asked).json()["total"]
        key, answers = f"{digest(batch)}-{split}-{withdrawn}", []
        for rows in planned:
            try:
                answers.append(send(take(batch, rows), f"{key}-{rows.start}-{rows.stop}"))
            except ServiceError as error:
                unanswered = f", and perhaps the next {len(rows):,}" if error.status >= 500 else ""
                raise type(error)(
                    f"{error} Of the {len(batch.x):,} runs, the first {rows.start:,} are stored"
                    f"{unanswered}. The same call again stores only the others."
                ) from error
        return answers[0].model_copy(update={"added": len(batch.x), "total": answers[-1].total})

    def upload(
        self,
        name: str,
        *files: File,
        split: Split = "train",
        names: Sequence[str] | None = None,
        decimal: Literal["point", "comma"] | None = None,
        sheet: str | None = None,
        fidelity: str | None = None,
        fields: Mapping[str, str] | None = None,
        over: Sequence[str] | None = None,
        gradients: bool | None = None,
    ) -> AddedRows:
        """Store the runs in a table. Several files are one table, paired by id or by row.

        `fields` gives a field's columns as "first..last", and `over` a long table's coordinates.
        """
        parts = [("file", (Path(file).name, Path(file).read_bytes())) for file in files]
        params = {
            "split": split,
            "names": join_names(names) if names else None,
            "decimal": decimal,
            "sheet": sheet,
            "fidelity": fidelity,
            "field": fields and [f"{quote(field)}={columns}" for field, columns in fields.items()],
            "over": join_names(listed(over)) if over else None,
            "gradients": gradients,
        }
        response = self.request("POST", f"{path_of(name)}/evaluations", params=params, files=parts)
        return AddedRows.model_validate_json(response.content)

    def evaluations(
        self, name: str, split: Split = "train", *, fit: int | None = None, withdrawn: bool = False
    ) -> Dataset:
        """All rows of a split, or those that `fit` saw, as arrays that `add` takes again."""
        definition = self.definition(name)
        width = len(definition.inputs) + count_values(1, definition, gradients=True)
        limit = min(_ROWS_A_PAGE, 1 + _VALUES_A_PAGE // (width + text_values(definition)))
        params = {"split": split, "fit": fit, "withdrawn": withdrawn, "limit": limit}
        path, pages = f"{path_of(name)}/evaluations", list[dict[str, NDArray[Any]]]()
        while not pages or len(pages) * limit < pages[-1]["total"]:
            offset = {"offset": len(pages) * limit}
            response = self.request("GET", path, params=params | offset, wants_arrays=True)
            pages.append(read_members(response.content))
        return to_dataset(pages, definition)

    def withdraw(self, name: str, row_id: int) -> None:
        """Keep a wrong row out of later fits."""
        self.request("DELETE", f"{path_of(name)}/evaluations/{row_id:d}")

    def restore(self, name: str, row_id: int) -> Evaluation:
        """Bring a withdrawn run back, under a new id."""
        response = self.request("POST", f"{path_of(name)}/evaluations/{row_id:d}/restore")
        return Evaluation.model_validate_json(response.content)
