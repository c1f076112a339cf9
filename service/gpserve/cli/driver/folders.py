"""A study's folder: a folder for each run, and a journal for each driver that works in it.

Whether a process is alive is told by the lock that it holds, which the system frees when it dies.
"""

import hashlib
import re
import uuid
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gpserve.cli.driver.keeper import LOCK, read_record, write_record
from gpserve.schemas.surrogates import Surrogate

DRIVERS = ".drivers"
LABEL = re.compile(r".+-[0-9a-f]{6}/\d{4,}")  # of a driver's run: the end of its folder's path


class Study:
    def __init__(self, root: Path, surrogate: Surrogate) -> None:
        # A surrogate that is deleted and made again is another study.
        self.path = root.absolute() / f"{surrogate.name}-{digest(surrogate.created_at.timestamp())}"
        self.drivers = self.path / DRIVERS
        self.drivers.mkdir(parents=True, exist_ok=True)
        self.turn = FileLock(self.drivers / "turn.lock")  # to count the runs, and add one
        self._journal = self.drivers / f"{uuid.uuid4().hex}.json"
        self._alive = FileLock(self._journal.with_suffix(".lock"), thread_local=False)
        self._alive.acquire()

    def folder(self, point: int) -> Path:
        return self.path / f"{point:04d}"

    def folders(self) -> list[Path]:
        return [each for each in self.path.iterdir() if each.name.isdecimal()]

    def note(self, held: list[int], request: dict[str, Any] | None = None) -> None:
        """What whoever comes after this driver must clear up: its points, and an open request."""
        with self.turn:  # Windows cannot replace a file that another process is reading
            write_record(self._journal, {"held": held, "request": request})

    def journals(self, *, alive: bool) -> dict[Path, dict[str, Any]]:
        paths = self.drivers.glob("*.json")
        chosen = (each for each in paths if _is_locked(each.with_suffix(".lock")) == alive)
        return {each: {"held": [], "request": None} | read_record(each) for each in chosen}

    def forget(self, journal: Path) -> None:
        journal.unlink(missing_ok=True)
        journal.with_suffix(".lock").unlink(missing_ok=True)

    def leave(self) -> None:
        """The journal stays if a request is open, since its points are not known."""
        self._alive.release()
        if not read_record(self._journal).get("request"):
            self.forget(self._journal)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:6]


def label_of(folder: Path) -> str:
    return f"{folder.parent.name}/{folder.name}"


def is_running(folder: Path) -> bool:
    return _is_locked(folder / LOCK)


def _is_locked(path: Path) -> bool:
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True
