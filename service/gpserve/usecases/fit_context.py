"""The context of a fit in a service, whose analyses run on the workers."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from anyio import to_thread

from gpserve.runtime.node import Node
from gpserve.tasks import File, P, R, Task
from gpserve.usecases import analyses, fits, surrogates
from gpserve.usecases.context import Analysis, FitContext

_QUICK_ROWS = 1_000
_QUICK_SECONDS = 10  # for each output; fields and gradients are slow to fit with few rows too


@dataclass(frozen=True)
class NodeContext(FitContext):
    node: Node
    deadline: float  # of the caller's wait, on the monotonic clock

    @property
    def queue_for_refits(self) -> Literal["analyses", "studies"]:
        """Those that take minutes should neither hold up figures nor share their time limit."""
        rounds = math.ceil(len(self.fit.outputs) / self.node.settings.fit_threads)
        seconds = (self.fit.seconds or 0) / rounds
        return "studies" if self.fit.rows > _QUICK_ROWS or seconds > _QUICK_SECONDS else "analyses"

    async def results(self, steps: Sequence[Analysis[P, R]]) -> list[R]:
        """Raises `Pending` with the progress of them all."""
        name, number = self.surrogate.name, self.fit.number
        return await analyses.results(self.node, name, steps, number, self.deadline)

    async def file(self, analysis: Analysis[P, R]) -> File:
        fit, wait = analysis.fit or self.fit.number, max(self.deadline - time.monotonic(), 0)
        return await analyses.result(self.node, self.surrogate.name, analysis, fit=fit, wait=wait)

    async def recall(self, task: Task[P, R], answer: int | None) -> tuple[P, R, int]:
        name = self.surrogate.name
        return await to_thread.run_sync(analyses.recall, self.node, name, task, answer)

    async def compute(self, work: Callable[[], R]) -> R:
        return await self.node.compute(work)


async def load(node: Node, name: str, number: int | None, wait: float) -> FitContext:
    """Fit `number`, else the one that is served."""
    return await to_thread.run_sync(_read, node, name, number, time.monotonic() + wait)


def _read(node: Node, name: str, number: int | None, deadline: float) -> FitContext:
    fit = fits.get_served(node, name, number)
    _, request, last_row = fits.origin(node, name, fit.number)
    surrogate = surrogates.get(node, name)
    return NodeContext(node.settings, surrogate, fit, request, last_row, node, deadline)
