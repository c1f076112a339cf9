"""The calls that create, read and change what the service stores."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gpserve.client.arrays import Rows, to_matrix
from gpserve.client.connection import WAIT_SECONDS, Connection
from gpserve.errors import ConflictError, InvalidError, NotFoundError
from gpserve.formats.tables.names import join_names
from gpserve.formats.tables.records import as_dataset
from gpserve.schemas.comparisons import Comparison
from gpserve.schemas.evaluations import Changes, Evaluation, EvaluationPage, Split
from gpserve.schemas.fits import Fit, FitPage
from gpserve.schemas.rows import Dataset, quoted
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
    ) -> Surrogate:
        """Declare a surrogate. A variable is a name, or a dict with its unit and distribution."""
        body = {
            "name": name,
            "description": description,
            "inputs": _declared(inputs),
            "outputs": _declared(outputs),
        }
        return Surrogate.model_validate_json(self.request("POST", ROOT, json=body).content)

    def surrogates(self) -> list[Surrogate]:
        return SurrogateList.model_validate_json(self.request("GET", ROOT).content).items

    def surrogate(self, name: str) -> Surrogate:
        return Surrogate.model_validate_json(self.request("GET", path_of(name)).content)

    def definition(self, name: str) -> Definition:
        """The surrogate's variables, with `input_names` and `output_names`."""
        found = self.surrogate(name)
        return Definition(**{field: getattr(found, field) for field in Definition.model_fields})

    def update(self, name: str, **changes: Any) -> Surrogate:
        """Change the `description`, `inputs` or `outputs`, or give `add_outputs`, as PATCH does."""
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
        split: Split = "train",
    ) -> AddedRows:
        """Store runs, all or none. NaN in `y` is a failed run; one data frame can hold x and y."""
        definition = self.definition(name)
        outputs = definition.output_names
        if y is None and not (hasattr(x, "columns") or isinstance(x, Mapping)):
            raise TypeError("y can be left out only when x is a data frame that holds the outputs.")
        body = {
            "x": to_matrix(x, definition.input_names, "x"),
            "y": to_matrix(x if y is None else y, outputs, "y", gaps=True),
            "y_std": None if y_std is None else to_matrix(y_std, outputs, "y_std", gaps=True),
            "labels": None if labels is None else list(labels),
        }
        path = f"{path_of(name)}/evaluations"
        response = self.request("POST", path, params={"split": split}, json=body)
        return AddedRows.model_validate_json(response.content)

    def upload(
        self,
        name: str,
        *files: File,
        split: Split = "train",
        names: Sequence[str] | None = None,
        decimal: Literal["point", "comma"] | None = None,
        sheet: str | None = None,
    ) -> AddedRows:
        """Store the runs in a table. Several files are one table, paired by row."""
        parts = [("file", (Path(file).name, Path(file).read_bytes())) for file in files]
        params = {
            "split": split,
            "names": join_names(names) if names else None,
            "decimal": decimal,
            "sheet": sheet,
        }
        response = self.request("POST", f"{path_of(name)}/evaluations", params=params, files=parts)
        return AddedRows.model_validate_json(response.content)

    def evaluations(
        self, name: str, split: Split = "train", *, fit: int | None = None, withdrawn: bool = False
    ) -> Dataset:
        """All rows of a split, or those that `fit` saw: `ids`, `x`, `y`, `y_std` and `labels`."""
        definition = self.definition(name)
        width = len(definition.inputs) + len(definition.outputs)
        params = {
            "split": split,
            "fit": fit,
            "withdrawn": withdrawn,
            "limit": min(10_000, _VALUES_A_PAGE // width),
        }
        items: list[Evaluation] = []
        while True:
            response = self.request(
                "GET", f"{path_of(name)}/evaluations", params=params | {"offset": len(items)}
            )
            page = EvaluationPage.model_validate_json(response.content)
            items += page.items
            if len(items) >= page.total or not page.items:
                return as_dataset(definition, items)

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
    variables = [variables] if isinstance(variables, str) else variables
    return [{"name": each} if isinstance(each, str) else each for each in variables]
