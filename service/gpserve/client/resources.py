"""The calls that create, read and change what the service stores."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import orjson

from gpserve.client.batches import bodies, to_batch, to_dataset
from gpserve.client.connection import WAIT_SECONDS, Connection, given
from gpserve.client.rows import Rows
from gpserve.errors import ConflictError, InvalidError, NotFoundError, ServiceError
from gpserve.formats.tables.names import join_names
from gpserve.formats.tables.ranges import quote
from gpserve.schemas.batches import check_batch
from gpserve.schemas.comparisons import Comparison
from gpserve.schemas.evaluations import Changes, Evaluation, Split
from gpserve.schemas.fits import Fit, FitPage
from gpserve.schemas.rows import Batch, Dataset, quoted
from gpserve.schemas.surrogates import (
    NAME_PATTERN,
    Definition,
    Input,
    Output,
    Surrogate,
    SurrogateList,
)
from gpserve.schemas.tables import AddedRows

File = str | PathLike[str]
Variable = str | Mapping[str, Any] | Input | Output

ROOT = "/v1/surrogates"

_VALUES_A_PAGE = 1_000_000
_PROGRESS_SECONDS = 0.25


class FitError(ConflictError):
    """A fit failed or was cancelled."""

    def __init__(self, message: str, fit: Fit | None = None) -> None:
        super().__init__(message)
        self.fit = fit


class Resources(Connection):
    """The part of `Client` that keeps surrogates, evaluations and fits."""

    # Surrogates

    def create(
        self,
        name: str,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        *,
        description: str | None = None,
        fidelities: Sequence[str] | None = None,
        costs: Sequence[float] | None = None,
    ) -> Surrogate:
        """Declare a surrogate. `fidelities` go from the cheapest to the dearest.

        A variable is a name, or a dict with its unit, distribution, levels, coordinates and so on.
        """
        body = {
            "name": name,
            "description": description,
            "inputs": _declared(inputs),
            "outputs": _declared(outputs),
            **given({"fidelities": fidelities, "costs": costs}),
        }
        return Surrogate.model_validate_json(self.request("POST", ROOT, json=body).content)

    def surrogates(self) -> list[Surrogate]:
        return SurrogateList.model_validate_json(self.request("GET", ROOT).content).items

    def surrogate(self, name: str) -> Surrogate:
        return Surrogate.model_validate_json(self.request("GET", path_of(name)).content)

    def definition(self, name: str) -> Definition:
        """The surrogate's variables, with `input_names` and `output_names`."""
        return self.surrogate(name).definition

    def update(self, name: str, **changes: Any) -> Surrogate:
        """Change the `description`, `inputs`, `outputs` or `costs`, or `add_outputs`, by PATCH."""
        response = self.request("PATCH", path_of(name), json=changes)
        return Surrogate.model_validate_json(response.content)

    def rename(self, name: str, variable: str, new_name: str) -> Surrogate:
        """Rename an input or an output. Stored fits keep working."""
        known = self.definition(name)
        if variable not in known.names:
            raise InvalidError(f"{name!r} has no {variable!r}. It has {quoted(known.names)}.")
        kind = "inputs" if variable in known.input_names else "outputs"
        return self.update(name, **{kind: [{"name": variable, "new_name": new_name}]})

    def add_outputs(self, name: str, outputs: Sequence[Variable]) -> Surrogate:
        """Declare more outputs. They are NaN in the runs so far."""
        return self.update(name, add_outputs=_declared(outputs))

    def pin(self, name: str, fit: int | None) -> Surrogate:
        """Serve this fit whatever is fitted later. With None, serve the newest again."""
        return self.update(name, default_fit=fit)

    def delete(self, name: str) -> None:
        """Delete a surrogate with all its evaluations and fits."""
        self.request("DELETE", path_of(name))

    def page_url(self, name: str) -> str:
        """Where a browser finds the surrogate."""
        return f"{self.url}/surrogates/{name}"

    # Evaluations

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
        """
        definition = self.definition(name)
        batch = to_batch(definition, x, y, y_std, labels, fidelity, gradients)
        return self.add_batch(definition, batch, split)

    def add_batch(self, definition: Definition, batch: Batch, split: Split = "train") -> AddedRows:
        """Large fields go in several requests, so all runs are checked before the first."""
        check_batch(batch, definition)
        path = f"{path_of(definition.name)}/evaluations"
        answers: list[AddedRows] = []
        for body in bodies(batch, definition):
            try:
                response = self.request("POST", path, params={"split": split}, json=body)
            except ServiceError as error:
                if stored := sum(each.added for each in answers):
                    raise type(error)(f"{error} The first {stored:,} runs are stored.") from error
                raise
            answers.append(AddedRows.model_validate_json(response.content))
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
        width = len(definition.inputs) + definition.width
        params = {
            "split": split,
            "fit": fit,
            "withdrawn": withdrawn,
            "limit": min(10_000, _VALUES_A_PAGE // width) or 1,
        }
        items: list[dict[str, Any]] = []
        while True:
            response = self.request(
                "GET", f"{path_of(name)}/evaluations", params=params | {"offset": len(items)}
            )
            page = orjson.loads(response.content)
            items += page["items"]
            if len(items) >= page["total"] or not page["items"]:
                return to_dataset(items, definition)

    def withdraw(self, name: str, row_id: int) -> None:
        """Keep a wrong row out of later fits."""
        self.request("DELETE", f"{path_of(name)}/evaluations/{row_id:d}")

    def restore(self, name: str, row_id: int) -> Evaluation:
        """Bring a withdrawn run back, under a new id."""
        response = self.request("POST", f"{path_of(name)}/evaluations/{row_id:d}/restore")
        return Evaluation.model_validate_json(response.content)

    # Fits

    def fit(
        self, name: str, *, on_progress: Callable[[Fit], object] | None = None, **options: Any
    ) -> Fit:
        """Fit and wait. With no `options`, everything is chosen from the data."""
        return self.wait(name, self.start_fit(name, **options).number, on_progress=on_progress)

    def start_fit(self, name: str, **options: Any) -> Fit:
        """Queue a fit and return at once."""
        response = self.request("POST", f"{path_of(name)}/fits", json=options)
        return Fit.model_validate_json(response.content)

    def wait(
        self,
        name: str,
        number: int,
        *,
        timeout: float = np.inf,
        on_progress: Callable[[Fit], object] | None = None,
    ) -> Fit:
        """The fit once it has succeeded. Raises `FitError` if it does not, or `TimeoutError`."""
        deadline = time.monotonic() + timeout
        step = _PROGRESS_SECONDS if on_progress else WAIT_SECONDS
        while True:
            fit = self.get_fit(name, number, wait=max(0, min(step, deadline - time.monotonic())))
            if on_progress:
                on_progress(fit)
            if fit.state == "succeeded":
                return fit
            if fit.ended:
                outcome = f"failed: {fit.error}" if fit.state == "failed" else "was cancelled."
                raise FitError(f"Fit {number} of {name!r} {outcome}", fit)
            if time.monotonic() >= deadline:
                raise TimeoutError(f"Fit {number} of {name!r} is still {fit.state}, and goes on.")

    def get_fit(self, name: str, number: int, *, wait: float = 0) -> Fit:
        response = self.request("GET", f"{path_of(name)}/fits/{number:d}", params={"wait": wait})
        return Fit.model_validate_json(response.content)

    def fits(self, name: str, *, limit: int = 100) -> list[Fit]:
        """The newest fits, newest first."""
        response = self.request("GET", f"{path_of(name)}/fits", params={"limit": limit})
        return FitPage.model_validate_json(response.content).items

    def cancel(self, name: str, number: int) -> Fit:
        response = self.request("POST", f"{path_of(name)}/fits/{number:d}/cancel")
        return Fit.model_validate_json(response.content)

    def delete_fit(self, name: str, number: int) -> None:
        """Delete a fit that is not the one served."""
        self.request("DELETE", f"{path_of(name)}/fits/{number:d}")

    def changes(self, name: str, number: int) -> Changes:
        """How many training runs were added and withdrawn since a fit."""
        response = self.request("GET", f"{path_of(name)}/fits/{number:d}/changes")
        return Changes.model_validate_json(response.content)

    def compare(
        self, name: str, fits: Sequence[int] = (), *, output: str | None = None
    ) -> Comparison:
        """The errors of several fits on the same runs; by default, of the two newest."""
        params = {"fits": list(fits), "output": output}
        response = self.result("GET", f"{path_of(name)}/fits/comparison", params=params)
        return Comparison.model_validate_json(response.content)


def path_of(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):  # with a slash, it would reach another route
        raise NotFoundError(
            f"There is no surrogate named {name!r}. "
            "A name has up to 64 letters, digits, dots, hyphens and underscores."
        )
    return f"{ROOT}/{name}"


def _declared(variables: Sequence[Variable]) -> list[Any]:
    return [{"name": each} if isinstance(each, str) else each for each in listed(variables)]


def listed(items: Sequence[Any]) -> list[Any]:
    """One name may stand for a list of it."""
    return [items] if isinstance(items, str) else list(items)
