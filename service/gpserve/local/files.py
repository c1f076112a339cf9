"""Write a file whole, or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from gpserve.errors import InvalidError


def write_whole(path: str | PathLike[str], content: bytes) -> None:
    """Whatever goes wrong, the path has its old content or the new."""
    with _draft_of(path) as (draft, target):
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def require_writable(path: str | PathLike[str]) -> None:
    """Raise now what would be raised after long work."""
    with _draft_of(path):
        pass


@contextmanager
def _draft_of(path: str | PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """An empty file beside the one that the path leads to, and that one."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise InvalidError(f"{path} is not a file. Give the name of one to write.")
    draft = target.with_name(f".gpserve-{uuid.uuid4().hex}")
    try:
        draft.touch(exist_ok=False)
        try:
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:  # the draft's name would mean nothing to the caller
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
