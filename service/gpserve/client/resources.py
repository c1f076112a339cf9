"""The calls that create, read and change surrogates and their fits."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from gpserve.client.connection import WAIT_SECONDS, Connection, given
from gpserve.errors import ConflictError, InvalidError, NotFoundError
from gpserve.schemas.comparisons import Comparison
from gpserve.schemas.correlations import Correlation
from gpserve.schemas.evaluations import Changes
from gpserve.schemas.fits import Fit, FitPage
from gpserve.schemas.rows import quoted
from gpserve.schemas.surrogates import (
    NAME_PATTERN,
    Definition,
    Input,
    Output,
    Surrogate,
    SurrogateList,
)

File = str | PathLike[str]
Variable = str | Mapping[str, Any] | Input | Output

ROOT = "/v1/surrogates"

_PROGRESS_SECONDS = 0.25


class FitError(ConflictError):
    """A fit failed or was cancelled."""

    def __init__(self, message: str, fit: Fit | None = None) -> None:
        super().__init__(message)
        self.fit = fit


class Resources(Connection):
    """The part of `Client` that keeps surrogates and fits."""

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
        correlations: Sequence[Mapping[str, Any] | Correlation] | None = None,
    ) -> Surrogate:
        """Declare a surrogate. `fidelities` go from the cheapest to the dearest.

        A variable is a name, or a dict with its unit, distribution, levels, coordinates and so on.
        A correlation is `{"inputs": ["a", "b"], "spearman": 0.8}`.
        """
        body = {
            "name": name,
            "description": description,
            "inputs": _declared(inputs),
            "outputs": _declared(outputs),
            **given({"fidelities": fidelities, "costs": costs, "correlations": correlations}),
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
        """Change `description`, `inputs`, `outputs`, `costs`, `correlations` or `add_outputs`."""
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
