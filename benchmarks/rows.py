"""A million runs in and out of the service, each way beside a peer that does the bare job.

    python benchmarks/rows.py [arrays] [texts] [reads] [archive] [--rows N] [--database URL]

arrays   8 inputs and an output: in and out through the client, to a fit, and out as CSV
texts    the same runs in, as batches of JSON and of CSV
reads    requests that should not feel how many runs are stored, beside those on 100 runs
archive  export and import of 5 inputs and an output

Memory is the peak resident size of a new server, with all that it needs when idle. It is read
from /proc, so this needs Linux. A database that is given must be empty.
"""

import argparse
import io
import json
import os
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import timing
from load import serving

from gpserve import Client
from gpserve.formats.tables.writer import write_csv
from gpserve.schemas.base import to_json
from gpserve.storage import evaluations, surrogates
from gpserve.storage.database import Database

BATCH_ROWS = 100_000


seconds = partial(timing.seconds, repeats=1)  # most of these change what is stored


class Service:
    def __init__(self, api: httpx.Client, client: Client, pid: int) -> None:
        self.api, self.client, self._pid = api, client, pid

    def call(self, method: str, path: str, **request: object) -> bytes:
        return self.api.request(method, path, **request).raise_for_status().content

    def create(self, name: str, table: np.ndarray) -> None:
        self.client.create(name, [f"x{j}" for j in range(table.shape[1] - 1)], ["y"])

    def fill(self, name: str, table: np.ndarray) -> None:
        for batch in batches(table):
            self.client.add(name, batch[:, :-1], batch[:, -1])

    def report(self, what: str, ours: float, peer: str, theirs: float) -> None:
        status = Path(f"/proc/{self._pid}/status").read_text()
        peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
        print(f"{what:22}{ours:7.2f} s{peak:6.0f} MB{ours / theirs:7.1f} x {peer} ({theirs:.2f} s)")


@contextmanager
def service(database: str) -> Iterator[Service]:
    with (
        serving("gpserve", "serve", "--database", database) as server,
        server.client() as api,
        Client(server.url) as client,
    ):
        yield Service(api, client, server.process.pid)


def batches(table: np.ndarray) -> list[np.ndarray]:
    return np.split(table, range(BATCH_ROWS, len(table), BATCH_ROWS))


def plain_insert(file: Path, table: np.ndarray) -> None:
    """A row of REAL columns for each run, and a durable commit for each batch."""
    with closing(sqlite3.connect(file)) as connection:
        columns = [f"c{j} REAL" for j in range(table.shape[1])]
        connection.execute(f"CREATE TABLE runs ({', '.join(columns)})")
        for batch in batches(table):
            with connection:
                marks = ", ".join("?" * len(columns))
                connection.executemany(f"INSERT INTO runs VALUES ({marks})", batch.tolist())


def plain_select(file: Path) -> np.ndarray:
    with closing(sqlite3.connect(file)) as connection:
        return np.array(connection.execute("SELECT * FROM runs").fetchall())


def durable_savez(file: Path, table: np.ndarray) -> None:
    with file.open("wb") as out:
        np.savez(out, x=table[:, :-1], y=table[:, -1])
        out.flush()
        os.fsync(out.fileno())


def arrays(database: str, folder: Path, rows: int) -> None:
    table = np.random.default_rng(0).random((rows, 9))
    inserting = seconds(partial(plain_insert, folder / "plain.db", table))
    with service(database) as ours:
        ours.create("arrays", table)
        took = seconds(partial(ours.fill, "arrays", table))
        ours.report("Client.add", took, "sqlite3's INSERT", inserting)
        selecting = seconds(partial(plain_select, folder / "plain.db"))
        took = seconds(partial(ours.client.evaluations, "arrays"))
        ours.report("Client.evaluations", took, "sqlite3's SELECT", selecting)
    with closing(Database(database)) as opened, opened.read() as connection:
        training = evaluations.Selection(surrogates.get(connection, "arrays"), "train")
        took = seconds(partial(evaluations.load, connection, training))
        print(f"{'loading for a fit':22}{took:7.2f} s{took / selecting:16.2f} x sqlite3's SELECT")

    with service(database) as ours:
        path = "/v1/surrogates/arrays/evaluations?format=csv"
        took = seconds(partial(ours.call, "GET", path))
        writing = seconds(partial(np.savetxt, io.BytesIO(), table, "%.17g", ","))
        ours.report("GET of all as CSV", took, "numpy.savetxt", writing)


def texts(database: str, folder: Path, rows: int) -> None:
    table = np.random.default_rng(0).random((rows, 9))
    inserting = seconds(partial(plain_insert, folder / "texts.db", table))

    def as_json(batch: np.ndarray) -> bytes:
        return to_json({"x": batch[:, :-1].copy(), "y": batch[:, -1:].copy()})

    def as_csv(batch: np.ndarray) -> str:
        return write_csv(zip([*(f"x{j}" for j in range(8)), "y"], batch.T, strict=True))

    def loadtxt(body: str) -> np.ndarray:
        return np.loadtxt(io.StringIO(body), delimiter=",", skiprows=1)

    for name, write, parse in (("JSON", as_json, json.loads), ("CSV", as_csv, loadtxt)):
        took = parsing = 0.0
        with service(database) as ours:
            ours.create(name, table)
            post = partial(ours.call, "POST", f"/v1/surrogates/{name}/evaluations")
            for body in map(write, batches(table)):
                took += seconds(partial(post, content=body))
                parsing += seconds(partial(parse, body))
            ours.report(f"POST as {name}", took, f"{parse.__name__} + INSERT", parsing + inserting)


def reads(database: str, folder: Path, rows: int) -> None:
    table, sizes = np.random.default_rng(0).random((rows, 9)), {"few": 100, "many": rows}
    one_run = {"json": {"x": table[:1, :-1].tolist(), "y": [[0.0]]}}
    requests = [
        ("GET", "/v1/surrogates/{name}", {}),
        ("GET", "/v1/surrogates/{name}/evaluations?offset={tail}", {}),
        ("GET", "/v1/surrogates/{name}/evaluations?offset={tail}&format=csv", {}),
        ("GET", "/v1/surrogates/{name}/evaluations/50", {}),
        ("GET", "/v1/surrogates/{name}/fits/1/changes", {}),
        ("GET", "/surrogates/{name}", {}),
        ("POST", "/v1/surrogates/{name}/evaluations?split=test", one_run),
    ]
    with service(database) as ours:
        for name, size in sizes.items():
            ours.create(name, table)
            ours.fill(name, table[:20])
            ours.client.fit(name, kernel="matern52")
            ours.fill(name, table[20 : size - 5])  # and five more are posted
        print(f"{'ms, with so many runs stored':68}{sizes['few']:6}{rows:11,}")
        for method, path, request in requests:
            few, many = (
                seconds(
                    partial(ours.call, method, path.format(name=name, tail=size - 15), **request),
                    repeats=5,
                )
                for name, size in sizes.items()
            )
            print(f"{method:5}{path:63}{1e3 * few:6.1f}{1e3 * many:11.1f}")


def archive(database: str, folder: Path, rows: int) -> None:
    table, file = np.random.default_rng(0).random((rows, 6)), folder / "six.zip"
    saving = seconds(partial(durable_savez, folder / "six.npz", table), repeats=3)
    with service(database) as ours:
        ours.create("six", table)
        ours.fill("six", table)
    with service(database) as ours:
        took = seconds(partial(ours.client.export_archive, "six", file))
        ours.report(f"export ({file.stat().st_size / 1e6:.0f} MB)", took, "numpy.savez", saving)
    with service(database) as ours:
        took = seconds(partial(ours.client.import_archive, file, name="copy"))
        ours.report("import", took, "numpy.savez", saving)
        copy = ours.client.evaluations("copy")
    assert np.array_equal(np.hstack([copy.x, copy.y]), table)


def main() -> None:
    parts = {each.__name__: each for each in (arrays, texts, reads, archive)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--database", help="by default, a new SQLite file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        database = arguments.database or f"sqlite:///{folder}/gpserve.db"
        for name in arguments.parts or parts:
            parts[name](database, Path(folder), arguments.rows)


if __name__ == "__main__":
    main()
