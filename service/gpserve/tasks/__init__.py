"""The functions that workers run in child processes.

A task is a function at the top of a module in this package. It takes a `Work`, and returns either
a `File` or anything that can be written as JSON. It may raise an `EngineError` or a `ServiceError`
to tell the user what is wrong. Every module here is loaded before the first child is forked, so
none may import FastAPI, SQLAlchemy or DBOS.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

from gpserve.errors import ConflictError
from gpserve.fitted import FittedSurrogate
from gpserve.schemas.fits import Fit
from gpserve.schemas.rows import Dataset
from gpserve.schemas.surrogates import Definition
from gpserve.storage import model_format

# "seen" are the training rows as the fit saw them; the others are the splits as they are now.
RowSet = Literal["seen", "train", "test"]


class Progress(Protocol):
    def __call__(self, fraction: float, stage: str | None = None, /) -> None: ...


def _ignore_progress(fraction: float, stage: str | None = None, /) -> None:
    pass


@dataclass(frozen=True)
class Work:
    """All that a task is given."""

    definition: Definition
    parameters: Mapping[str, Any]
    rows: Mapping[RowSet, Dataset] = field(default_factory=dict)  # those that were asked for
    fit: Fit | None = None
    model: bytes | None = None  # of that fit, in `model_format`
    progress: Progress = _ignore_progress

    @cached_property
    def fitted(self) -> FittedSurrogate:
        if self.model is None:
            raise ConflictError("This needs a fit that has succeeded.")
        return model_format.decode(self.model)


@dataclass(frozen=True)
class File:
    content: bytes
    media_type: str


Task = Callable[[Work], object]
