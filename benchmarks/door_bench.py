"""What the cases of doors.py are made of: a service, its ways in, and the peer."""

import io
import itertools
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx
import numpy as np
from functions import sample
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from gpserve import Client

FUNCTION = "Piston"

Call = Callable[[str], object]  # given the name of a surrogate


@dataclass(frozen=True)
class Case:
    """`surrogate` gives the name for the next call, and is not timed."""

    surrogate: Callable[[], str]
    http: Call | None = None
    client: Call | None = None
    command: Call | None = None
    peer: Call | None = None


class Bench:
    """A service, the ways in, and surrogates to work on."""

    def __init__(self, api: httpx.Client, client: Client, folder: Path) -> None:
        self.api, self.client, self.folder = api, client, folder
        self._names = (f"s{k}" for k in itertools.count())
        self.fitted, self.stored = cache(self._fitted), cache(self.with_runs)

    def http(self, method: str, path: str = "", **request: object) -> Call:
        def call(name: str) -> None:
            url = path if path.startswith("/v1") else f"/v1/surrogates/{name}{path}"
            answer = self.api.request(method, url.format(name=name), **request).raise_for_status()
            if answer.status_code == 202:
                assert answer.json()["state"] == "succeeded", "the wait was too short"
            elif answer.content and answer.headers["Content-Type"] == "application/json":
                answer.json()

        return call

    def command(self, line: str) -> Call:
        def call(name: str) -> None:
            self.python("-m", "gpserve", *line.format(name=name).split(), "--url", self.client.url)

        return call

    def python(self, *arguments: str) -> None:
        done = subprocess.run([sys.executable, *arguments], cwd=self.folder, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()

    def table(self, x: np.ndarray, y: np.ndarray | None = None) -> Path:
        names, file = input_names(x) + ([] if y is None else ["y"]), self.folder / "table.csv"
        cells = x if y is None else np.column_stack([x, y])
        np.savetxt(file, cells, "%.17g", ",", header=",".join(names), comments="")
        return file

    def unused(self) -> str:
        return next(self._names)

    def empty(self, function: str = FUNCTION) -> str:
        return self.client.create(self.unused(), input_names(sample(function, 1, 0)[0]), "y").name

    def with_runs(self, rows: int, function: str = FUNCTION) -> str:
        self.client.add(name := self.empty(function), *sample(function, rows, 0))
        return name

    def _fitted(self, rows: int, function: str = FUNCTION) -> str:
        self.client.fit(name := self.with_runs(rows, function))
        self.client.predict(name, sample(function, 1, 1)[0])
        self.client.export_archive(name, self.folder / f"{name}.zip")
        return name

    def fresh(self, rows: int) -> str:
        """A fitted surrogate of which nothing has been asked."""
        archive = self.folder / f"{self.fitted(rows)}.zip"
        return self.client.import_archive(archive, name=self.unused()).name


def input_names(x: np.ndarray) -> list[str]:
    return [f"x{j}" for j in range(x.shape[1])]


def scikit_learn(x: np.ndarray, *, optimised: bool = False) -> Pipeline:
    """One Matern 5/2, with a length scale for each input; if `optimised`, from one start."""
    kernel = ConstantKernel() * Matern(np.full(x.shape[1], 3.0), nu=2.5)
    optimizer = "fmin_l_bfgs_b" if optimised else None
    process = GaussianProcessRegressor(kernel, alpha=1e-8, normalize_y=True, optimizer=optimizer)
    return make_pipeline(StandardScaler(), process)


def fitted_peer(rows: int, function: str = FUNCTION) -> tuple[Callable, GaussianProcessRegressor]:
    """Its scaling and its process apart, so that only the process is timed."""
    x, y = sample(function, rows, 0)
    scaler, process = scikit_learn(x).fit(x, y)
    return scaler.transform, process


def npz(**arrays: object) -> bytes:
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()
