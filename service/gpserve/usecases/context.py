"""What a use case knows of a fit, and how it has work done: on workers, or in this process.

A new kind of work needs a task in `gpserve.tasks`, and a use case that asks for its result:

    analysis = Analysis(score, ScoreParameters(output=output), rows=("test",), models=[output])
    [scores] = await context.results([analysis])

A use case that awaits nothing but its context serves a local model too.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal

from gpserve.errors import ConflictError
from gpserve.schemas.fits import Fit, FitRequest
from gpserve.schemas.surrogates import Surrogate
from gpserve.settings import Limits
from gpserve.tasks import File, P, R, RowSet, Task


@dataclass(frozen=True)
class Analysis(Generic[P, R]):
    """What to compute.

    It is done once for the same task, parameters, fit, definition, rows and version of gpserve.
    """

    task: Task[P, R]
    parameters: P
    rows: tuple[RowSet, ...] = ()
    models: Sequence[str] | None = None  # the outputs whose models the task reads; by default all
    reads_fields: bool = True  # whether `rows` hold the values of those outputs that are fields
    uses_fit: bool = True
    fit: int | None = None  # of a figure whose fit is not the caller's choice
    queue: Literal["analyses", "studies"] = "analyses"  # "studies" for what takes many refits
    key: str | None = None  # if given, only the task and this decide what counts as the same
    is_recalled: bool = False  # a figure draws the answer that was asked for last


@dataclass(frozen=True)
class FitContext(ABC):
    limits: Limits
    surrogate: Surrogate
    fit: Fit
    request: FitRequest  # the options that chose its hyperparameters, through any `from_fit`
    last_tuned_row: int | None  # after a `from_fit`, the last row that had a say in them

    @property
    def queue_for_refits(self) -> Literal["analyses", "studies"]:
        return "studies"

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

    @abstractmethod
    async def results(self, steps: Sequence[Analysis[P, R]]) -> list[R]:
        """The result of each analysis."""

    @abstractmethod
    async def file(self, analysis: Analysis[P, R]) -> File:
        """The result of one, as it is stored."""

    @abstractmethod
    async def recall(self, task: Task[P, R], answer: int | None) -> tuple[P, R, int]:
        """What was asked of a task, its answer and the fit's number; by default, the newest."""

    @abstractmethod
    async def compute(self, work: Callable[[], R]) -> R:
        """Do what is too slow for an event loop, and not worth a task."""
