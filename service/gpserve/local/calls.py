"""Run tasks in the calling process, as a worker would in its children."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import orjson
from pydantic import BaseModel

from gpserve.client.connection import as_json, given
from gpserve.errors import InvalidError
from gpserve.schemas.validating import validated
from gpserve.tasks import File, Task, Work
from gpserve_engine.errors import EngineError
from gpserve_engine.threads import (
    blas_held_to,
    in_threads,
    own_threads,
    thread_count,
    useful_blas_threads,
)

Schema = TypeVar("Schema", bound=BaseModel)

# With fewer rows the work is mostly Python's, and threads would only wait for each other.
_ROWS_FOR_THREADS = 250


class Call(NamedTuple):
    task: Task[Any, Any]
    parameters: bytes  # as JSON
    work: Work


def as_request(schema: type[Schema], **fields: Any) -> Schema:
    """What a service would read, had the client sent these fields."""
    try:
        return validated(schema, orjson.loads(as_json(given(fields))))
    except orjson.JSONEncodeError as error:
        raise InvalidError(f"Options must be numbers, texts, lists or dicts: {error}.") from error


def perform(calls: Sequence[Call], rows: int) -> list[File]:
    """The results of calls about a fit to so many rows.

    They share the cores as threads. Processes would run a script's top level again on Windows.
    """
    cores, stopped = thread_count(), threading.Event()

    def run(call: Call) -> File:
        def progress(fraction: float, stage: str | None = None, /) -> None:
            if stopped.is_set():  # only the main thread hears Ctrl-C
                raise _Stopped
            call.work.progress(fraction, stage)

        try:
            work = replace(call.work, progress=progress)
            return call.task.perform(work, orjson.loads(call.parameters))
        except _Stopped:
            return File(b"", "")  # the error that stopped it is raised instead
        except BaseException:
            stopped.set()
            raise

    try:
        with own_threads(cores), blas_held_to(useful_blas_threads(rows, cores)):
            return in_threads(run, calls, cores if rows >= _ROWS_FOR_THREADS else 1)
    except EngineError as error:
        raise InvalidError(str(error)) from error
    finally:
        stopped.set()


class _Stopped(BaseException):
    """Not an `Exception`, which a task may take for one output's failure and go on."""
