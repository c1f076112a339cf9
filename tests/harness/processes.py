"""`gpserve serve` and `gpserve worker`, as real processes."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import httpx
import psutil

MODULE = (sys.executable, "-m", "gpserve")


def eventually(probe, seconds=90):
    """The first true value of `probe()`. The time is a bound against hanging, not a target."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(0.03)
    return value


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def environment(**settings):
    """This process's environment with no gpserve settings but those given."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("GPSERVE_")}
    given = {f"GPSERVE_{name.upper()}": str(value) for name, value in settings.items()}
    return inherited | {"OPENBLAS_NUM_THREADS": "1"} | given


class Process:
    """One node, with its children in a process group of their own. Call `ready` before use."""

    def __init__(self, verb, database, *, program=MODULE, cwd=None, env=(), **settings):
        self.verb, self.database = verb, database
        self.settings = {"database": database, "port": 0, "job_niceness": 0} | settings
        self.url = self.api = None
        self._lines = []
        self.popen = subprocess.Popen(
            [*program, verb],
            cwd=cwd,
            env=environment(**self.settings) | dict(env),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.popen.stdout as lines:
            for line in lines:
                self._lines.append(line)

    @property
    def output(self):
        return "".join(self._lines)

    def logged(self, message):
        """The entries of the log so far that have this message."""
        entries = [json.loads(line) for line in self._lines[:] if line.startswith("{")]
        return [entry for entry in entries if entry["message"] == message]

    def jobs(self, path):
        """What the log says of each job that was started here for a surrogate."""
        name = path.rpartition("/")[2]
        return [job for job in self.logged("Job started") if job["surrogate"] == name]

    def job_process(self, path, index=0):
        """Wait for the process that runs a surrogate's first job, or a later one."""
        return psutil.Process(eventually(lambda: self.jobs(path)[index:])[0]["pid"])

    def ready(self):
        def announced():
            assert self.popen.poll() is None, self.output
            sign = r"Serving at \S+:(\d+)" if self.verb == "serve" else "Worker started"
            return re.search(sign, self.output)

        found = eventually(announced)
        if self.verb == "serve":
            self.url = f"http://127.0.0.1:{found[1]}"
            token = self.settings.get("token")
            self.api = self.client(headers={"Authorization": f"Bearer {token}"} if token else {})
        return self

    def client(self, **options):
        """A new client, with no token. It never uses a proxy, and so skips loading certificates."""
        return httpx.Client(
            base_url=self.url, timeout=150, trust_env=False, verify=False, **options
        )

    def terminate(self):
        """Send SIGTERM, and return the exit code."""
        self.popen.terminate()
        return self.popen.wait(60)

    def kill(self):
        """kill -9 the process and all its children."""
        if self._reader.is_alive():  # some member of the group still holds the pipe
            with suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()
        self._reader.join()

    def close(self):
        self.kill()
        if self.api is not None:
            self.api.close()
