"""Runs of a program, each in a folder. A run's folder is the truth about it until it is stored."""

import json
import os
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpserve.cli.driver import keeper
from gpserve.cli.driver.folders import LABEL, Study, digest, is_running, label_of
from gpserve.cli.driver.keeper import RECORD, STDERR, STDOUT, STOP, read_record, write_record
from gpserve.cli.driver.program import Program
from gpserve.cli.driver.results import NoResultError, Results, tail
from gpserve.client.runners import Job, Ledger, Point, Runner, has_output
from gpserve.errors import InvalidError, ServiceError
from gpserve.schemas.rows import Batch, Matrix

_MOST_UNREADABLE = 3  # in a row


class ProgramRunner(Runner):
    """A failure says something of its point only if the same command has worked elsewhere.

    So failures are held back until it has, and a result that cannot be read is never one.
    """

    def __init__(
        self,
        ledger: Ledger,
        budget: int | None,
        program: Program,
        results: Results,
        root: Path,
        time_limit: float | None,
        most_failures: int,
    ) -> None:
        super().__init__(ledger)
        self.program, self.study = program, Study(root, ledger.client.surrogate(ledger.name))
        self.on_change: Callable[[str | None], object] = lambda text: None
        self.running: set[Path] = set()
        self.unreadable: set[Path] = set()
        self.ended = 0
        self.is_stopping = False
        self._budget, self._time_limit, self._most_failures = budget, time_limit, most_failures
        self._results = results
        self._recipe = digest([program.command, time_limit])
        self._withdrawn = frozenset(ledger.client.evaluations(ledger.name, withdrawn=True).labels)
        self._void: set[str] = set()  # the labels of folders that do not count as runs
        self._failed: dict[Path, tuple[str, Batch]] = {}  # not yet stored, with their recipes
        self._failures = self._unread = 0  # in a row
        self._spent = 0
        self._lock = threading.Lock()
        self._keeper = subprocess.Popen(
            [sys.executable, "-P", keeper.__file__],
            env={k: v for k, v in os.environ.items() if not k.startswith("GPSERVE_")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # or it would hold open the pipe of a killed driver
            text=True,
            **keeper.APART,
        )

    @property
    def stored(self) -> set[str]:
        """The labels of the runs that any driver has stored."""
        return {k for k in self.ledger.labels | self._withdrawn if k and LABEL.fullmatch(k)}

    @property
    def spent(self) -> int:
        return self._spent

    @property
    def is_failing(self) -> bool:
        return self._failures >= self._most_failures or self._unread >= _MOST_UNREADABLE

    @property
    def has_worked(self) -> bool:
        return self._proof(self._recipe).exists()

    def say(self, text: str) -> None:
        self.on_change(text)

    def reserve(self, goal: dict[str, Any], fit: int | None, key: str = "") -> list[Point]:
        key = key or uuid.uuid4().hex
        self.study.note(self.held, {"goal": goal, "fit": fit, "key": key})
        points = super().reserve(goal, fit, key)
        self.study.note(self.held)
        return points

    def resume(self) -> list[Job]:
        """Store the runs that no living driver will, and release the points of the dead ones."""
        with self.study.turn:
            taken = {k for each in self.study.journals(alive=True).values() for k in each["held"]}
            dead, stored = self.study.journals(alive=False), self.stored
            left = [k for k in sorted(self.study.folders()) if label_of(k) not in stored]
            left = [k for k in left if int(k.name) not in taken]
            self.held += {k for each in dead.values() for k in each["held"]}
            self.study.note(self.held)
        running = set(filter(is_running, left))
        self._take_over([each for each in left if each not in running])
        for path, journal in dead.items():
            if request := journal["request"]:
                with suppress(ServiceError):  # if it was refused, it reserved nothing
                    self.reserve(**request)  # the same key gives the same points
            self.study.forget(path)
        going = {int(each.name) for each in running}
        self.ledger.client.release(self.ledger.name, [k for k in self.held if k not in going])
        self.running |= running
        self._count()
        return [partial(self._follow, each) for each in running]

    def start(self, point: Point) -> Job | None:
        folder, point = self.study.folder(point.id), self.program.as_written(point)
        with self.study.turn:
            self._count()
            if folder.exists() or (self._budget is not None and self._spent >= self._budget):
                return None
            folder.mkdir()
            self._spent += 1
        record = {
            "x": point.x.tolist(),
            "fidelity": point.fidelity,
            "command": self.program.prepare(point, folder),
            "time_limit": self._time_limit,
            "recipe": self._recipe,
        }
        write_record(folder / RECORD, record)
        self.running.add(folder)
        if reason := self._hand_over(folder):
            self.running.remove(folder)
            raise InvalidError(
                f"{self.program.command[0]} cannot be started: {reason}. "
                "A script's first line must name an interpreter that exists, as #!/bin/sh does."
            )
        self.on_change(None)
        return partial(self._follow, folder)

    def stop(self) -> None:
        self.is_stopping = True
        for folder in list(self.running):
            (folder / STOP).touch()

    def release(self) -> None:
        self._keeper.communicate()
        super().release()
        self.study.leave()

    def _hand_over(self, folder: Path) -> Any:
        """Have the keeper start a run. Returns why it could not."""
        assert self._keeper.stdin
        assert self._keeper.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(str(folder)), file=self._keeper.stdin, flush=True)
        if not (answer := self._keeper.stdout.readline()):
            raise InvalidError(
                "The process that starts the runs was killed. The same command carries on."
            )
        return json.loads(answer)

    def _count(self) -> None:
        with self.study.turn:
            begun = set(map(label_of, self.study.folders())) - self._void
            self._spent = len(self.stored | begun)

    def _take_over(self, folders: Sequence[Path]) -> None:
        """Store what can be stored of these runs, which have ended. The others are made up for."""
        for run in (run for folder in folders for run in self._judge(folder)):
            self.ledger.add(run)
        for folder in self._failed:  # for good, as the program may be mended by now
            write_record(folder / RECORD, read_record(folder / RECORD) | {"recipe": None})
        self._void |= set(map(label_of, [*self._failed, *self.unreadable]))
        self._failed, self.unreadable, self._failures, self._unread = {}, set(), 0, 0

    def _follow(self, folder: Path) -> Sequence[Batch]:
        began = time.monotonic()
        while is_running(folder):
            time.sleep(min(0.005 + (time.monotonic() - began) / 300, 0.5))
        self.running.discard(folder)
        with self._lock:
            self.ended += 1
            for word in self.program.newly_changed():
                self.say(
                    f"{word} has changed, and all runs share it. If the program writes it, their "
                    f"results may be mixed up: write {{folder}}/{word}, for each to have its own."
                )
            return self._judge(folder)

    def _judge(self, folder: Path) -> Sequence[Batch]:
        """The runs that can be stored, now that this one has ended."""
        record, label = read_record(folder / RECORD), label_of(folder)
        if "seconds" not in record:  # it was interrupted
            self._void.add(label)
            self._count()
            return []
        point = Point(int(folder.name), np.array(record["x"], object), record["fidelity"])
        as_run, recipe = partial(self.ledger.as_run, point, label=label), record["recipe"]
        run, cause = as_run(np.full(self.ledger.definition.width, np.nan), None), None
        try:
            if not (cause := _cause_of_failure(folder, record)):
                run = as_run(*self._results.split(self._read(folder)))
        except NoResultError as error:
            cause = str(error)
        except InvalidError as error:
            self.say(f"{folder.name} cannot be read, and stays in its folder. {error}")
            self.unreadable.add(folder)
            self._unread += 1
            return []
        took, runs = f"{record['seconds']:.1f} s", []
        if has_output(run):
            self.say(f"{folder.name} succeeded in {took}.")
            self._proof(recipe).touch()
            runs, self._failures, self._unread = [run], 0, 0
        elif recipe:
            self.say(f"{folder.name} failed after {took}. {cause or 'It gave no values.'}")
            self._failed[folder] = recipe, run
            self._failures += 1
        else:
            self._void.add(label)
        proven = [each for each, (of, _) in self._failed.items() if self._proof(of).exists()]
        return [*(self._failed.pop(each)[1] for each in proven), *runs]

    def _proof(self, recipe: str | None) -> Path:
        """A file that exists once a command has given a result, read as results are read now."""
        return self.study.drivers / f"{digest([recipe, self.program.results])}.works"

    def _read(self, folder: Path) -> Matrix:
        if not (name := self.program.results):
            return self._results.printed(folder / STDOUT)
        if self.program.is_untouched(folder, name):
            raise NoResultError(f"It left {name} as it was copied from the template.")
        return self._results.written(folder / name)


def _cause_of_failure(folder: Path, record: dict[str, Any]) -> str | None:
    if (code := record["exit_code"]) is None:
        return "It reached the time limit."
    if code == 0:
        return None
    words = "".join(f": {line.strip()!r:.200}" for line in tail(folder / STDERR)[-1:])
    return f"It {f'got signal {-code}' if code < 0 else f'exited with {code}'}{words}."
