"""A fit, with what its analyses first need to know, and the means to wait for their results."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from anyio import to_thread

from gpserve.errors import ConflictError
from gpserve.runtime.node import Node
from gpserve.schemas.fits import Fit, FitRequest
from gpserve.schemas.surrogates import Surrogate
from gpserve.tasks import P, R
from gpserve.usecases import analyses, fits, surrogates
from gpserve.usecases.analyses import Analysis

_QUICK_ROWS = 1_000
_QUICK_SECONDS = 10  # for each output; fields and gradients are slow to fit with few rows too


@dataclass(frozen=True)
class FitContext:
    node: Node
    surrogate: Surrogate
    fit: Fit
    request: FitRequest  # the options that chose its hyperparameters, through any `from_fit`
    last_tuned_row: int | None  # after a `from_fit`, the last row that had a say in them
    deadline: float  # of the caller's wait, on the monotonic clock

    @property
    def queue_for_refits(self) -> Literal["analyses", "studies"]:
        """Those that take minutes should neither hold up figures nor share their time limit."""
        rounds = math.ceil(len(self.fit.outputs) / self.node.settings.fit_threads)
        seconds = (self.fit.seconds or 0) / rounds
        return "studies" if self.fit.rows > _QUICK_ROWS or seconds > _QUICK_SECONDS else "analyses"

    def outputs(self, wanted: str | None = None) -> list[str]:
        """The output that is wanted, or else all that were fitted."""
        reports, definition = self.fit.outputs, self.surrogate.definition
        if wanted is None:
            return [name for name in definition.output_names if reports[name].state == "succeeded"]
        if reports[definition.output(wanted).name].state != "succeeded":
            raise ConflictError(
                f"Fit {self.fit.number} has no model of {wanted!r}. {reports[wanted].error}"
            )
        return [wanted]

    async def results(self, steps: Sequence[Analysis[P, R]]) -> list[R]:
        """The result of each analysis. Raises `Pending` with the progress of them all."""
        name, number = self.surrogate.name, self.fit.number
        return await analyses.results(self.node, name, steps, number, self.deadline)


async def load(node: Node, name: str, number: int | None, wait: float) -> FitContext:
    """Fit `number`, else the one that is served."""
    return await to_thread.run_sync(_read, node, name, number, time.monotonic() + wait)


def _read(node: Node, name: str, number: int | None, deadline: float) -> FitContext:
    fit = fits.get_served(node, name, number)
    _, request, last_row = fits.origin(node, name, fit.number)
    return FitContext(node, surrogates.get(node, name), fit, request, last_row, deadline)
