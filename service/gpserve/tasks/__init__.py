"""The functions that workers run in child processes.

A task is a function in this package, declared with `@task(NAME)`. It takes a `Work` and a model of
its parameters, and returns a `File` or a model of its result. It may raise an `EngineError` or a
`ServiceError` to tell the user what is wrong. Every module here is loaded before the first child
is forked, so none may import FastAPI, SQLAlchemy or DBOS.

Queued jobs hold a task's name and parameters, so a change to either needs a migration.
"""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib import import_module
from typing import Annotated, Any, Generic, Literal, Protocol, TypeVar, get_type_hints

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainValidator, TypeAdapter

from gpserve.errors import ConflictError
from gpserve.fitted import FittedSurrogate
from gpserve.schemas.base import to_json
from gpserve.schemas.fits import Fit, FitRequest
from gpserve.schemas.rows import Dataset, Matrix
from gpserve.schemas.surrogates import Definition
from gpserve.storage import model_format

# "seen" are the training rows as the fit saw them; the others are the splits as they are now.
RowSet = Literal["seen", "train", "test"]
# An array in a `Payload`. It goes to JSON without ever being a list.
Array = Annotated[Matrix, PlainValidator(partial(np.asarray, dtype=float))]

P = TypeVar("P", bound=BaseModel)
R = TypeVar("R")


class Payload(BaseModel):
    """The parameters or the result of a task, where no schema of the API will serve."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Progress(Protocol):
    def __call__(self, fraction: float, stage: str | None = None, /) -> None: ...


def _ignore_progress(fraction: float, stage: str | None = None, /) -> None:
    pass


@dataclass(frozen=True)
class Work:
    """All that a task is given beside its parameters."""

    definition: Definition
    rows: Mapping[RowSet, Dataset] = field(default_factory=dict)  # those that were asked for
    fit: Fit | None = None
    model: bytes | None = None  # of the outputs that were asked for, in `model_format`
    outputs: Sequence[str] | None = None  # their names; with None, all
    to_check: FitRequest | None = None  # options that a fit must first find its rows to allow
    progress: Progress = _ignore_progress
    id: int = 0  # of the analysis, under which a figure finds its answer

    @cached_property
    def fitted(self) -> FittedSurrogate:
        if self.model is None:
            raise ConflictError("This needs a fit that has succeeded.")
        fitted = model_format.decode(self.model)
        fitted.require_levels(self.definition)
        return fitted


@dataclass(frozen=True)
class File:
    content: bytes
    media_type: str


@dataclass(frozen=True)
class Task(Generic[P, R]):
    """A function, with the name and the types under which its jobs are stored."""

    name: str
    run: Callable[[Work, P], R]
    parameters: type[P]
    result: type[R]

    def perform(self, work: Work, parameters: object) -> File:
        """Run on parameters as they are stored, and give the result as it is stored."""
        result = self.run(work, self.parameters.model_validate(parameters))
        return result if isinstance(result, File) else File(to_json(result), "application/json")

    def read(self, stored: bytes) -> R:
        """A result that is not a `File`, from the content that `perform` gave."""
        return TypeAdapter(self.result).validate_json(stored)


TASKS: dict[str, Task[Any, Any]] = {}  # by name; whole once `load_all` has run


def task(name: str) -> Callable[[Callable[[Work, P], R]], Task[P, R]]:
    """Declare a task. Its types are those of the function's annotations."""

    def declare(run: Callable[[Work, P], R]) -> Task[P, R]:
        if name in TASKS:
            raise ValueError(f"Two tasks are named {name!r}.")
        _, parameters, result = get_type_hints(run).values()
        TASKS[name] = Task(name, run, parameters, result)
        return TASKS[name]

    return declare


def load_all() -> list[str]:
    """Import every module of this package, and return their names."""
    modules = pkgutil.walk_packages(__path__, f"{__name__}.")
    return [import_module(module.name).__name__ for module in modules]
