"""Write this version's databases and archive to fixtures/VERSION, with their predictions.

    PYTHONPATH=tests python tests/system/make_fixtures.py

Run it when a release changes a stored format. It never replaces a folder that exists, because
every later version has to open what the earlier ones wrote.
"""

import json
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from gpserve.settings import VERSION
from gpserve.storage.backup import back_up
from gpserve.usecases.figures import RECIPES
from harness import Process, add, create, fit, predict
from harness.panel import Panel

POINTS = [[1.5, 20.0], [2.7, 85.0], [0.2, 300.0]]  # the last is outside the data


def fill(api):
    """A surrogate with one of everything that is stored."""
    random = np.random.default_rng(0)
    x = random.uniform([1, 10], [3, 100], size=(24, 2))
    noisy = np.sin(3 * x[:, 0]) + random.normal(0, 0.05, 24)
    y = np.column_stack([x[:, 1] / x[:, 0] ** 3 + np.abs(x[:, 0] - 2), noisy, np.full(24, 7.0)])
    y[3, 1] = np.nan
    thickness = {"type": "uniform", "lower": 1.0, "upper": 3.0}
    inputs = [{"name": "thickness", "unit": "mm", "distribution": thickness}, "load"]
    path = create(api, inputs, ["stress", "noisy", "constant"], name="plate")
    add(api, path, x[:16], y[:16], labels=[f"run {k}" for k in range(16)])
    add(api, path, x[16:20], y[16:20], y_std=[[None, 0.1, None]] * 4)
    add(api, path, x[20:], y[20:], "test")
    fit(api, path)
    api.delete(f"{path}/evaluations/2").raise_for_status()
    logs = {"input_transform": "log", "output_transform": "log"}
    fit(api, path, kernel="matern32", trend="linear", calibrate=False, outputs={"stress": logs})
    api.patch(path, json={"default_fit": 1}).raise_for_status()
    return path


def write_untidy(api, folder):
    """An archive with each kind of model that is more than one surface."""
    random = np.random.default_rng(0)
    x = random.uniform(size=(120, 2))
    a, b = x.T
    smooth = np.sin(3 * a) + b**2
    outputs = {
        "kink": np.maximum(smooth, 3 * b - 1 - a),
        "jump": smooth + 2 * (a + b > 1.1),
        "bound": np.maximum(smooth - 1, 0),
        "wrong": np.where(np.arange(120) == 7, 2 * smooth + 1, smooth),
        "scatter": smooth + random.normal(0, 0.01 + 0.5 * a**3),
    }
    path = create(api, ["a", "b"], list(outputs), name="untidy")
    add(api, path, x, np.column_stack(list(outputs.values())))
    fit(api, path)
    points = [[0.2, 0.3], [0.7, 0.8], x[7].round(2).tolist(), [1.2, -0.1]]
    write_archive(api, path, points, folder / "untidy")


def write_kinds(api, folder):
    """An archive of each kind of output and run, all with choices."""
    kinds = {
        "field": Panel(choices=True, field=True, fidelities=True),
        "fidelities": Panel(choices=True, fidelities=True),
        "gradients": Panel(choices=True, gradients=True),
    }
    for name, kind in kinds.items():
        path = api.post("/v1/surrogates", json=kind.definition(name)).headers["Location"]
        for body in kind.batches():
            api.post(f"{path}/evaluations", json=body).raise_for_status()
        fit(api, path)
        write_archive(api, path, kind.rows(kind.points(3, seed=9)), folder / name)


def write_large(api, folder):
    """An archive of approximated models: one with detail, and one with noise."""
    random = np.random.default_rng(0)
    x = random.uniform(size=(4_100, 2))
    a, b = x.T
    rough = np.sin(3 * a) + b**2 + 0.05 * np.sin(70 * a * b)
    noisy = np.exp(a + b + random.normal(0, 0.1, len(x)))
    path = create(api, ["a", "b"], ["rough", "noisy"], name="large")
    add(api, path, x, np.column_stack([rough, noisy]))
    fit(api, path)
    write_archive(api, path, [[0.2, 0.3], [0.7, 0.8], [1.2, -0.1]], folder / "large")


def write_archive(api, path, points, stem):
    stem.with_suffix(".zip").write_bytes(api.get(f"{path}/export.zip").content)
    answer = api.post(f"{path}/predict", json={"x": points}).raise_for_status().json()
    stem.with_suffix(".json").write_text(f"{json.dumps({'x': points, 'answer': answer})}\n")


def write_queued(file):
    """A database with a queued job of every task, an open request for points, and kept results."""
    with tempfile.TemporaryDirectory() as scratch:
        database = f"sqlite:///{scratch}/gpserve.db"
        with closing(Process("serve", database)) as server:
            api = server.ready().api
            path = fill(api)
            # A figure is queued only once the results that it shows are there.
            for figure in ("predictions", "convergence", "statistics", "sensitivity"):
                assert api.get(f"{path}/figures/{figure}.svg?wait=120").status_code == 200
            server.terminate()
        with closing(Process("serve", database, worker=False)) as server:
            api = server.ready().api
            analyses = ("validation", "learning-curve", "statistics", "sensitivity")
            asked = [api.get(f"{path}/{each}?output=noisy&wait=0") for each in analyses]
            asked += [
                api.get(f"{path}/figures/{each}.json?wait=0")
                for each in RECIPES
                if "field" not in each and each not in ("optimum", "posterior")
            ]
            paths = {"x": np.linspace(*POINTS[:2], 400).tolist(), "count": 1}
            asked.append(api.post(f"{path}/samples?wait=0", json=paths))
            asked.append(api.post(f"{path}/suggestions?wait=0", json={"count": 2}))
            asked.append(api.post(f"{path}/fits", json={"from_fit": 2}))
            assert {answer.status_code for answer in asked} == {202}
        back_up(database, file)


def main():
    folder = Path(__file__).with_name("fixtures") / VERSION
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        database = f"sqlite:///{scratch}/gpserve.db"
        with closing(Process("serve", database)) as server:
            api = server.ready().api
            path = fill(api)
            answers = [predict(api, path, POINTS, fit=number) for number in (1, 2)]
            (folder / "plate.zip").write_bytes(api.get(f"{path}/export.zip").content)
            server.terminate()
        with closing(Process("serve", database, worker=False)) as server:
            server.ready().api.post(f"{path}/fits", json={"from_fit": 2})  # stays queued
        back_up(database, folder / "gpserve.db")
        with closing(Process("serve", database)) as server:
            write_untidy(server.ready().api, folder)
            write_kinds(server.api, folder)
            write_large(server.api, folder)
    write_queued(folder / "queued.db")
    expected = json.dumps({"x": POINTS, "answers": answers}, indent=1)
    (folder / "predictions.json").write_text(f"{expected}\n")


if __name__ == "__main__":
    main()
