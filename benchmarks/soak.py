"""Kill the service or a worker at random moments under load, then audit all that was acknowledged.

    python benchmarks/soak.py --kills 150
    python benchmarks/soak.py --kills 150 --database postgresql://USER@127.0.0.1/EMPTY_DATABASE

Clients write rows, fit, ask for suggestions and import archives, and repeat a request that was cut
off under the same key. It talks only to loopback, and kills only the processes that it started.
"""

import argparse
import multiprocessing
import os
import random
import signal
import socket
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import sqlalchemy as sa

from gpserve import cli
from gpserve.storage import tables
from gpserve.storage.database import Database

STUCK_SECONDS = 300
UNIT = {"type": "uniform", "lower": 0, "upper": 1}
INPUTS = [{"name": name, "distribution": UNIT} for name in "ab"]
POINT = {"x": [[0.3, 0.6]]}

# Nodes are forked from a process that has done their imports, which are most of a start.
context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(["gpserve.api.server", "gpserve.cli"])


def until(probe: Callable[[], Any], what: str) -> Any:
    deadline = time.monotonic() + STUCK_SECONDS
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Stuck: {what}")
        time.sleep(0.1)
    return found


def run_node(arguments: list[str], log: Path) -> None:
    os.setsid()
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    cli.app(arguments)


class Node:
    """A `gpserve` command, which is at work once its log holds `sign`."""

    def __init__(self, arguments: list[str], log: Path, sign: str) -> None:
        self.arguments, self.log, self.sign = arguments, log, sign
        self.start()

    def start(self, *flags: str) -> None:
        self.log.write_text("")
        self.process = context.Process(target=run_node, args=([*self.arguments, *flags], self.log))
        self.process.start()

    def is_at_work(self) -> bool:
        if not self.process.is_alive():
            raise RuntimeError(f"A node ended by itself:\n{self.log.read_text()[-3000:]}")
        return self.sign in self.log.read_text()

    def kill(self, children_too: bool = True) -> None:
        if children_too and self.process.is_alive():
            with suppress(ProcessLookupError):  # it has no group yet
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()


class Clients:
    """The load, and a record of every answer that it got."""

    def __init__(self, http: httpx.Client) -> None:
        self.http = http
        self.cut_off: list[str] = []
        self.rows: dict[int, list[float]] = {}
        self.acknowledged_rows = 0
        self.fits: list[int] = []
        self.points: list[tuple[int, list[float]]] = []
        self.imports: list[str] = []
        for name in ("written", "fitted"):
            definition = {"name": name, "inputs": INPUTS, "outputs": [{"name": "y"}]}
            self.send("POST", "/v1/surrogates", json=definition)
        x = np.random.default_rng(0).random((30, 2))
        runs = {"x": x.tolist(), "y": np.sin(x @ [[4], [2]]).tolist()}
        self.send("POST", "/v1/surrogates/fitted/evaluations", json=runs)
        self.fit(0)
        self.archive = self.send("GET", "/v1/surrogates/fitted/export.zip").content

    def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        headers, tries = {"Idempotency-Key": uuid.uuid4().hex}, count()

        def attempt() -> httpx.Response | None:
            if next(tries) == 1 and method == "POST":
                self.cut_off.append(path)
            with suppress(httpx.TransportError):
                answer = self.http.request(method, path, headers=headers, **request)
                if "Retry-After" not in answer.headers:
                    if answer.is_error:
                        raise RuntimeError(f"{method} {path}: {answer.text}")
                    return answer
            return None

        return until(attempt, f"{method} {path}")

    def get(self, path: str) -> Any:
        return self.send("GET", f"/v1/surrogates{path}").json()

    def listed(self, path: str) -> list[dict[str, Any]]:
        items: list[dict[str, Any]] = []
        while page := self.get(f"{path}?limit=1000&offset={len(items)}")["items"]:
            items += page
        return items

    def predict(self, name: str, fit: int) -> Any:
        return self.send("POST", f"/v1/surrogates/{name}/predict?fit={fit}", json=POINT).json()

    def write(self, _: int) -> None:
        x = np.random.default_rng().random((25, 2))
        body = {"x": x.tolist(), "y": x[:, :1].tolist()}
        added = self.send("POST", "/v1/surrogates/written/evaluations", json=body).json()
        self.rows |= dict(enumerate(body["x"], added["first_id"]))
        self.acknowledged_rows += len(x)

    def fit(self, _: int) -> None:
        number = self.send("POST", "/v1/surrogates/fitted/fits", json={}).json()["number"]
        self.fits.append(number)
        until(lambda: self.get(f"/fitted/fits/{number}?wait=5")["ended_at"], f"fit {number}")

    def suggest(self, _: int) -> None:
        body = {"count": 1, "strategy": "sobol"}
        given = self.send("POST", "/v1/surrogates/fitted/suggestions?wait=5", json=body).json()
        self.points += zip(given["ids"], given["x"], strict=True)

    def restore(self, turn: int) -> None:
        self.send("POST", f"/v1/archives?name=copy-{turn}", content=self.archive)
        self.imports.append(f"copy-{turn}")


def audit(clients: Clients, database: str) -> dict[str, bool]:
    """Each promise, with its count, and whether it was kept."""
    rows = {row["id"]: row["x"] for row in clients.listed("/written/evaluations")}
    fits = sorted((fit["number"], fit["state"]) for fit in clients.listed("/fitted/fits"))
    points = [(point["id"], point["x"]) for point in clients.listed("/fitted/suggestions")]
    original = clients.predict("fitted", 1), clients.listed("/fitted/evaluations")
    copies = [
        (clients.predict(name, 1), clients.listed(f"/{name}/evaluations"))
        for name in clients.imports
    ]
    with closing(Database(database)) as opened, opened.read() as connection:
        names = connection.scalars(sa.select(tables.surrogates.c.name)).all()
        jobs = [
            job
            for table in (tables.fits, tables.analyses)
            for job in connection.execute(sa.select(table.c.state, table.c.attempts, table.c.error))
            if job.attempts or job.state != "succeeded"  # an imported fit was never a job
        ]
    for job in jobs:
        if job.state != "succeeded":
            print(f"\nA job is {job.state} after {job.attempts} attempts: {job.error}")
    again, most = sum(job.attempts > 1 for job in jobs), max(job.attempts for job in jobs)
    return {
        f"{clients.acknowledged_rows:,} rows are each stored once, under the id given": (
            rows == clients.rows and len(rows) == clients.acknowledged_rows
        ),
        f"{len(clients.fits):,} fits each ran to one model": (
            fits == [(number, "succeeded") for number in sorted(clients.fits)]
            and all(clients.predict("fitted", n)["outputs"] for n in clients.fits)
        ),
        f"{len(clients.points):,} suggested points are each reserved once": (
            points == sorted(clients.points) and len({tuple(x) for _, x in points}) == len(points)
        ),
        f"{len(clients.imports):,} imports are each whole": (
            sorted(names) == sorted(["written", "fitted", *clients.imports])
            and all(copy == original for copy in copies)
        ),
        f"{len(jobs):,} jobs all succeeded, {again:,} in more starts than one, {most} at most": all(
            job.state == "succeeded" for job in jobs
        ),
    }


def kill_under_load(clients: Clients, service: Node, worker: Node, kills: int) -> Counter[str]:
    done, killed = threading.Event(), Counter[str]()

    def repeat(action: Callable[[int], None], pause: float) -> None:
        try:
            for turn in count():
                action(turn)
                if done.wait(random.uniform(0, 2 * pause)):
                    return
        finally:
            done.set()

    load = {clients.write: 0.05, clients.fit: 0.3, clients.suggest: 0.3, clients.restore: 0.4}
    with ThreadPoolExecutor(len(load)) as pool:
        running = [pool.submit(repeat, *each) for each in load.items()]
        try:
            while killed.total() < kills and not done.is_set():
                victim = service if random.random() < 0.65 else worker
                if random.random() < 0.9:  # the rest may strike a node that is still starting
                    until(lambda v=victim: v.is_at_work() or done.is_set(), "a node's start")
                # A new worker's first job is the one that was interrupted. Were it always killed
                # at once, that job would be given up, as one that kills its workers should be.
                time.sleep(random.uniform(0, 0.6 if victim is service else 3))
                victim.kill(children_too=random.random() < 0.5)
                lean = victim is service and random.random() < 0.75
                victim.start(*["--no-worker"] * lean)
                killed[victim.arguments[0]] += 1
                print(f"\r{killed.total()} kills", end="", file=sys.stderr)
        finally:
            done.set()
        for each in running:
            each.result()
    return killed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=150)
    parser.add_argument("--database", help="an empty one; by default a temporary SQLite file")
    options = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    for name in [name for name in os.environ if name.startswith("GPSERVE_")]:
        del os.environ[name]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = options.database or f"sqlite:///{folder}/soak.db"
        os.environ.update(GPSERVE_DATABASE=database, GPSERVE_JOB_NICENESS="0")
        service = Node(["serve", "--port", str(port)], folder / "service.log", "Serving at")
        stack.callback(service.kill)
        worker = Node(["worker"], folder / "worker.log", "Job started")
        stack.callback(worker.kill)
        http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
        clients = Clients(stack.enter_context(http))
        killed = kill_under_load(clients, service, worker, options.kills)
        findings = audit(clients, database)
    print(f"\n{killed['serve']} kills of the service and {killed['worker']} of a worker")
    print(f"{len(clients.cut_off):,} writes had to be sent again")
    for promise, kept in findings.items():
        print("ok    " if kept else "BROKEN", promise)
    return 0 if all(findings.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
