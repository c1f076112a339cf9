"""The context of a fit in an archive, whose analyses run in the calling process."""

import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import NotFoundError
from gpserve.formats.archive import Archive
from gpserve.local.calls import Call, perform
from gpserve.schemas.base import to_json
from gpserve.schemas.fits import Fit, FitRequest
from gpserve.schemas.surrogates import EvaluationCounts, SplitCounts, Surrogate
from gpserve.settings import Limits
from gpserve.storage import model_format
from gpserve.tasks import File, P, R, RowSet, Task, Work
from gpserve.usecases.context import Analysis, FitContext


class _Answer(NamedTuple):
    id: int
    analysis: Analysis[Any, Any]
    file: File


@dataclass(frozen=True)
class LocalContext(FitContext):
    archive: Archive
    _answers: dict[tuple[str, bytes], _Answer] = field(default_factory=dict)  # by `_key`
    _answering: threading.Lock = field(default_factory=threading.Lock)  # keeps ids distinct

    @classmethod
    def of(cls, archive: Archive, number: int, limits: Limits) -> Self:
        fit, origin = archive.fit(number), archive.origin(number)
        report = Fit.model_validate(dict(fit) | {"rows": fit.row_count, "stage": None})
        tuned = None if origin is fit else int(archive.ids("train", origin.revision).max(initial=0))
        request = FitRequest.model_validate(origin.options)
        return cls(limits, _describe(archive, report), report, request, tuned, archive)

    async def results(self, steps: Sequence[Analysis[P, R]]) -> list[R]:
        with self._answering:
            files = self._files(steps)
        return [step.task.read(file.content) for step, file in zip(steps, files, strict=True)]

    async def file(self, analysis: Analysis[P, R]) -> File:
        with self._answering:
            return self._files([analysis])[0]

    async def recall(self, task: Task[P, R], answer: int | None) -> tuple[P, R, int]:
        for each in reversed(list(self._answers.values())):
            if each.analysis.task is task and answer in (None, each.id):
                return each.analysis.parameters, task.read(each.file.content), self.fit.number
        which = "" if answer is None else f" with the id {answer}"
        raise NotFoundError(f"This model has given no {task.name}{which}. Ask for one first.")

    async def compute(self, work: Callable[[], R]) -> R:
        return work()

    def ids(self, rows: RowSet) -> NDArray[np.int64]:
        if rows == "seen":
            return self.archive.ids("train", self.archive.fit(self.fit.number).revision)
        return self.archive.ids(rows)

    def _files(self, steps: Sequence[Analysis[P, R]]) -> list[File]:
        keys = list(map(_key, steps))
        new = {key: step for key, step in zip(keys, steps, strict=True) if key not in self._answers}
        ids = range(len(self._answers) + 1, len(self._answers) + len(new) + 1)
        calls = [
            Call(step.task, parameters, self._work(step, number))
            for number, ((_, parameters), step) in zip(ids, new.items(), strict=True)
        ]
        answers = map(_Answer, ids, new.values(), perform(calls, self.fit.rows))
        self._answers.update(zip(new, answers, strict=True))
        for key in keys:  # what was asked for last is the newest, whenever it was computed
            self._answers[key] = self._answers.pop(key)
        return [self._answers[key].file for key in keys]

    def _work(self, step: Analysis[P, R], number: int) -> Work:
        fields = step.models if step.reads_fields else ()
        rows = {each: self.archive.rows(self.ids(each), fields) for each in step.rows}
        model = self._models(step.models)
        return Work(self.surrogate.definition, rows, self.fit, model, step.models, id=number)

    @cached_property
    def _models(self) -> Callable[[Sequence[str] | None], bytes | None]:
        return model_format.selector(self.archive.models[self.fit.number])


def answer(use_case: Awaitable[R]) -> R:
    """Its result. A local context never waits, so this needs no event loop beside a notebook's."""
    try:
        next(use_case.__await__())
    except StopIteration as ended:
        result: R = ended.value
        return result
    raise RuntimeError("This use case awaits more than its context.")


def _key(step: Analysis[P, R]) -> tuple[str, bytes]:
    return step.task.name, to_json(step.parameters.model_dump(exclude_unset=True))


def _describe(archive: Archive, fit: Fit) -> Surrogate:
    definition = archive.manifest.definition
    train, test = (archive.runs["fidelity"][archive.ids(each) - 1] for each in ("train", "test"))
    by_fidelity = {
        name: SplitCounts(train=np.count_nonzero(train == k), test=np.count_nonzero(test == k))
        for k, name in enumerate(definition.fidelities or ())
    }
    counts = EvaluationCounts(train=len(train), test=len(test), by_fidelity=by_fidelity or None)
    return Surrogate(
        **dict(definition),
        evaluations=counts,
        default_fit=archive.manifest.default_fit,
        served_fit=fit.number,
        latest_fit=max(each.number for each in archive.fits),
        created_at=fit.created_at,
    )
