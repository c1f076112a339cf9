"""Start processes quickly, as forks of a clean one that has imported all that they need.

multiprocessing's fork server imports from the working folder, and is reached through a socket in
TMPDIR, whose path may be too long or be cleaned away. This one needs nothing of either folder.
"""

import multiprocessing
import os
import pickle
import pkgutil
import signal
import socket
import subprocess
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing.connection import Connection
from typing import NoReturn

Main = Callable[[Connection], None]

_FORK, _PING = 0, -1  # a request to the fork server is one of these, or the id of a child to end

# After each call, OpenBLAS's threads spin for a tenth of a second on the cores that the engine's
# threads and the other OpenBLAS need: NumPy and SciPy have one each. 2^20 cycles are under 1 ms.
ENVIRONMENT = {"OPENBLAS_THREAD_TIMEOUT": "20"}


@dataclass(frozen=True)
class Process:
    pid: int
    pipe: Connection
    end: Callable[[], int | None]  # kills it if it still runs, and gives its exit code if known


class Spawner:
    """Starts each process afresh, in a second or two, as Windows must.

    `prepare` names a function, as "module:function", that does the imports and returns a `Main`.
    """

    worthwhile_seconds = 2.0  # a job that is over sooner gains nothing from a second process

    def __init__(self, prepare: str) -> None:
        self._prepare = prepare
        self._lock = threading.Lock()

    def warm_up(self) -> None:
        """Return once nothing is left to do before a process can start."""

    def start(self) -> Process:
        """A new process. An `OSError` says why there can be none."""
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_spawned, args=(self._prepare, theirs), daemon=True)
        with theirs, self._lock:  # starting one polls the others, which is not safe beside `join`
            process.start()

        def end() -> int | None:
            with self._lock:
                process.kill()
                process.join()
            return process.exitcode

        assert process.pid is not None
        return Process(process.pid, ours, end)


def _spawned(prepare: str, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    pkgutil.resolve_name(prepare)()(pipe)


class Forker(Spawner):
    """Starts each process in milliseconds, from a server that is replaced if it dies."""

    worthwhile_seconds = 0.0
    _server: "_Server | None" = None

    def warm_up(self) -> None:
        with suppress(OSError):  # `start` will meet it again, and report it
            self._running_server().ask(_PING)

    def start(self) -> Process:
        server = self._running_server()
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            pid = server.ask(_FORK, theirs.fileno())
        return Process(pid, ours, cache(partial(server.end, pid)))

    def _running_server(self) -> "_Server":
        with self._lock:
            if self._server is None or self._server.process.poll() is not None:
                self._server = _Server(self._prepare)
            return self._server


class _Server:
    """The parent's end of a fork server, which exits when this end is closed."""

    def __init__(self, prepare: str) -> None:
        self._lock = threading.Lock()
        self._control, theirs = socket.socketpair()
        program = (
            f"import sys; sys.path += {sys.path!r}; "  # a launcher may have added our packages
            f"from {__name__} import serve; serve({prepare!r}, {theirs.fileno()})"
        )
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", program],  # -P: import nothing from the working folder
                stdin=subprocess.DEVNULL,
                env=ENVIRONMENT | os.environ,
                pass_fds=[theirs.fileno()],
            )
        weakref.finalize(self, self._stop, self._control, self.process)

    @staticmethod
    def _stop(control: socket.socket, process: subprocess.Popen[bytes]) -> None:
        control.close()
        process.kill()
        process.wait()

    def ask(self, request: int, *descriptors: int) -> int:
        with self._lock, self._control.makefile("rb") as answers:
            try:
                socket.send_fds(self._control, [request.to_bytes(8, signed=True)], descriptors)
                answer: int | str = pickle.load(answers)
            except (ConnectionError, EOFError):
                answer = f"the process to fork from {ending(self.process.wait())}"
        if isinstance(answer, str):
            raise ChildProcessError(answer)
        return answer

    def end(self, pid: int) -> int | None:
        with suppress(ChildProcessError):
            return self.ask(pid)
        return None


def serve(prepare: str, descriptor: int) -> None:
    """The fork server. It reaps a child only when asked to, so an id is never another process's."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if inherited as ignored, none could be reaped
    load: Callable[[], Main] = cache(lambda: pkgutil.resolve_name(prepare)())
    with suppress(Exception):  # each request for a process tries again, and is told the cause
        load()
    answer: int | str
    with socket.socket(fileno=descriptor) as control, suppress(ConnectionError):
        while (received := socket.recv_fds(control, 8, 1))[0]:
            request = answer = int.from_bytes(received[0], signed=True)
            try:
                if request == _FORK:
                    answer = _fork(load, received[1][0], control)
                elif request != _PING:
                    answer = _reap(request)
            except Exception as error:
                traceback.print_exc()
                answer = f"{type(error).__name__}: {error}"
            control.sendall(pickle.dumps(answer))


def _fork(load: Callable[[], Main], descriptor: int, control: socket.socket) -> int:
    with Connection(descriptor) as pipe:
        main = load()
        if (pid := os.fork()) == 0:
            control.close()
            _run(main, pipe)
        return pid


def _run(main: Main, pipe: Connection) -> NoReturn:
    try:
        main(pipe)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _reap(pid: int) -> int:
    os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def ending(exit_code: int | None) -> str:
    """How a process ended, as the rest of a sentence about it."""
    if exit_code is None:
        return "ended, as did the process that it was forked from"
    if exit_code >= 0:
        return f"exited with code {exit_code}"
    if exit_code == -9:  # SIGKILL, for which Windows has no name
        return f"was ended by signal {-exit_code}, whose usual cause is too little memory"
    return f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"
