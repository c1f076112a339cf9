"""What the loop needs of whatever makes the runs, and its account of those that are stored."""

import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpserve.client.arrays import SuggestedPoints
from gpserve.client.batches import to_batch
from gpserve.client.calls import Calls
from gpserve.client.resources import path_of
from gpserve.schemas.batches import check_batch
from gpserve.schemas.rows import Batch, Matrix


@dataclass(frozen=True)
class Point:
    id: int  # of its suggestion
    x: NDArray[Any]  # with the text of each level
    fidelity: str | None


Job = Callable[[], Sequence[Batch]]  # makes a run, and gives the runs that can now be stored


class Ledger:
    """A surrogate's training runs, counted as they are stored. Others may store some too."""

    def __init__(self, client: Calls, name: str) -> None:
        self.client, self.name, self.definition = client, name, client.definition(name)
        self.added = self.failed = 0  # through this ledger
        self._total = self.succeeded = self.dear = 0  # successes, and those at the last fidelity
        self.labels = frozenset[str | None]()
        self._lock = threading.Lock()
        self._recount()

    def as_run(self, point: Point, y: Matrix, gradients: Any, label: str | None = None) -> Batch:
        """One run, checked. An output that diverged anywhere has failed."""
        for span in self.definition.columns.values():
            if not np.isfinite(y[span]).all():
                y[span] = np.nan
        labels, slopes = [label] if label else None, None if gradients is None else [gradients]
        x = point.x[None]
        run = to_batch(self.definition, x, y[None], None, labels, point.fidelity, slopes)
        check_batch(run, self.definition)
        return run

    def add(self, run: Batch) -> None:
        """A run's label is its idempotency key, so that it is stored once, by whichever process."""
        label = run.labels[0] if run.labels else None
        with self._lock:
            total = self.client.add_batch(self.definition, run, key=label).total
            self.added, self.failed = self.added + 1, self.failed + (not has_output(run))
            if total != self._total + 1:
                self._recount()
                return
            is_dear = run.fidelity is None or bool(run.fidelity[0] == self.definition.dearest)
            self._total, self.labels = total, self.labels | {label}
            self.succeeded += has_output(run)
            self.dear += has_output(run) and is_dear

    def _recount(self) -> None:
        rows, fidelities = self.client.evaluations(self.name), self.definition.fidelities
        worked = np.isfinite(rows.y).any(axis=1)
        is_dear = not fidelities or rows.fidelity == fidelities[-1]
        self._total, self.labels = len(rows), frozenset(rows.labels)
        self.succeeded, self.dear = int(worked.sum()), int((worked & is_dear).sum())


class Runner(ABC):
    """Makes the runs of one loop, and holds their points. Its jobs run side by side."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.held: list[int] = []
        self._warned: set[str] = set()

    @property
    @abstractmethod
    def spent(self) -> int:
        """The runs that count against the budget, with those that go on."""

    @property
    @abstractmethod
    def is_failing(self) -> bool:
        """Whether it is the simulator that seems wrong, and not the points."""

    @abstractmethod
    def start(self, point: Point) -> Job | None:
        """None if the point is not to be run after all."""

    @abstractmethod
    def say(self, text: str) -> None:
        """Tell the user of trouble that the loop carries on through."""

    def resume(self) -> list[Job]:
        """The runs that an earlier loop left going."""
        return []

    def stop(self) -> None:  # noqa: B027
        """Cut short the runs that go on, where that can be done."""

    def reserve(self, goal: dict[str, Any], fit: int | None, key: str = "") -> list[Point]:
        path, key = f"{path_of(self.ledger.name)}/suggestions", key or uuid.uuid4().hex
        response = self.ledger.client.result("POST", path, params={"fit": fit}, json=goal, key=key)
        found = SuggestedPoints.model_validate_json(response.content)
        self.held += found.ids
        for each in (each for each in found.warnings if each.code not in self._warned):
            self._warned.add(each.code)
            self.say(each.message)
        fidelities: Sequence[str | None] = found.fidelity or [None] * len(found.ids)
        return list(map(Point, found.ids, found.x, fidelities))

    def release(self) -> None:
        """Give back the points that no stored run reports."""
        self.ledger.client.release(self.ledger.name, self.held)


def has_output(run: Batch) -> bool:
    return bool(np.isfinite(run.y).any())
