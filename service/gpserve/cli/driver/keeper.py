"""The process that starts the runs, holds them to their time limit, and records how they ended.

It outlives a driver that is killed, so that a run of hours still counts when the driver is back.
It is run as a script, and imports nothing of gpserve, so as to start at once. Each line that it
reads is a folder to run in. It answers with the reason why that could not be done, or with null.
"""

import json
import math
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

STDOUT, STDERR = "stdout.log", "stderr.log"
RECORD, LOCK, STOP = "gpserve.json", ".gpserve.lock", ".gpserve.stop"

# Out of reach of the terminal's Ctrl-C, and in a session that can be ended as one.
APART: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}

_FLUSH_SECONDS = 0.5  # for what outlives a run: its `tee` may still hold the last line
_GRACE_SECONDS = 3  # between SIGTERM and SIGKILL: to give back a licence, say
_SHUTDOWN_CODES = {code for number in (1, 2, 9, 15) for code in (-number, 128 + number)}


def read_record(path: Path) -> dict[str, Any]:
    """Empty if it was never written."""
    with suppress(FileNotFoundError):
        return dict(json.loads(path.read_bytes()))
    return {}


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Whole or not at all, even if the power fails."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with draft.open("w", encoding="utf-8") as file:
        json.dump(record, file, indent=1)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _start(folder: Path) -> None:
    record, lock = read_record(folder / RECORD), FileLock(folder / LOCK, thread_local=False)
    lock.acquire()
    try:
        with (folder / STDOUT).open("wb") as out, (folder / STDERR).open("wb") as errors:
            process = psutil.Popen(
                record["command"],
                cwd=folder,
                env=os.environ | {"PWD": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
                **APART,
            )
    except OSError:
        lock.release()
        raise
    threading.Thread(target=_keep, args=(process, folder, record, lock)).start()


def _keep(process: psutil.Popen, folder: Path, record: dict[str, Any], lock: FileLock) -> None:
    began, limit = time.monotonic(), record["time_limit"] or math.inf
    waiter = threading.Thread(target=process.communicate)
    waiter.start()
    try:
        while waiter.is_alive() and time.monotonic() - began < limit:
            if (folder / STOP).exists():
                break
            waiter.join(0.2)
        family = _family(process)
        code, seconds = process.returncode, time.monotonic() - began
        if code is not None:
            _wait_for(family, _FLUSH_SECONDS)
        _end(family, process)  # also what it left behind, which would crowd the next run
        if code in _SHUTDOWN_CODES:
            time.sleep(1)  # if all processes are being ended, this one is next: it was no crash
        if code is not None or seconds >= limit:
            write_record(folder / RECORD, record | {"exit_code": code, "seconds": seconds})
    finally:
        lock.release()


def _family(process: psutil.Popen) -> set[psutil.Process]:
    """Its descendants, which may have left its session, and its session, which may hold orphans."""
    found: set[psutil.Process] = set()
    if process.returncode is None:
        with suppress(psutil.Error):
            found |= {process, *process.children(recursive=True)}
    if sys.platform != "win32":
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) == process.pid:
                    found.add(psutil.Process(pid))
    return found


def _end(family: set[psutil.Process], process: psutil.Popen) -> None:
    for each in family:
        with suppress(psutil.Error):
            each.terminate()
    _wait_for(family, _GRACE_SECONDS)
    for each in family and family | _family(process):  # with any that they started meanwhile
        with suppress(psutil.Error):
            each.kill()


def _wait_for(family: set[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(_is_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.01)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":
    for line in sys.stdin:
        try:
            _start(Path(json.loads(line)))
            print("null", flush=True)
        except OSError as error:
            print(json.dumps(error.strerror), flush=True)
