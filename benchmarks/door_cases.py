"""The operations that doors.py times. Each takes a size, and gives the calls to time."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
from door_bench import FUNCTION, Bench, Case, fitted_peer, npz, scikit_learn
from functions import sample
from sklearn.model_selection import cross_val_predict

FUNCTIONS = ["Franke1", "Ishigami", "OTLCircuit", "Piston", "Borehole", "RobotArm", "WingWeight"]
FIGURES = [
    *("sample-paths", "kernels", "likelihood", "length-scales", "predictions", "calibration"),
    *("cross-sections", "uncertainty-map", "statistics", "sensitivity", "suggestions"),
]
NPZ = {"Content-Type": "application/x-npz", "Accept": "application/x-npz"}

OPERATIONS: dict[str, tuple[Callable[[Bench, int], Case], str, tuple[int, ...]]] = {}


def operation(unit: str, small: int, name: str | None = None, *, grows: bool = True) -> Callable:
    def declare(case: Callable[[Bench, int], Case]) -> Callable[[Bench, int], Case]:
        sizes = (small, 10 * small) if grows else (small,)
        OPERATIONS[name or case.__name__.replace("_", "-")] = case, unit, sizes
        return case

    return declare


@operation("", 1, grows=False)
def start_up(b: Bench, _: int) -> Case:
    """The client's column is a new process's first request, and the peer a bare interpreter."""
    first_request = f"import gpserve; gpserve.Client({b.client.url!r}).surrogates()"
    return Case(
        str,
        client=lambda _: b.python("-c", first_request),
        command=lambda _: b.python("-m", "gpserve", "--help"),
        peer=lambda _: b.python("-c", ""),
    )


@operation("surrogates", 10, "list")
def list_surrogates(b: Bench, count: int) -> Case:
    for _ in range(count - len(b.client.surrogates())):
        b.empty()
    return Case(
        str, b.http("GET", "/v1/surrogates"), lambda _: b.client.surrogates(), b.command("list")
    )


@operation("inputs", 10)
def create(b: Bench, inputs: int) -> Case:
    names = [f"x{j}" for j in range(inputs)]
    variables = {"inputs": [{"name": each} for each in names], "outputs": [{"name": "y"}]}
    return Case(
        b.unused,
        lambda name: b.http("POST", "/v1/surrogates", json={"name": name, **variables})(name),
        partial(b.client.create, inputs=names, outputs="y"),
    )


@operation("rows", 2_000)
def add(b: Bench, rows: int) -> Case:
    x, y = sample(FUNCTION, rows, 0)
    return Case(
        b.empty,
        b.http("POST", "/evaluations", json={"x": x.tolist(), "y": y[:, None].tolist()}),
        partial(b.client.add, x=x, y=y),
        b.command(f"add {{name}} {b.table(x, y).name}"),
    )


@operation("rows", 2_000)
def upload(b: Bench, rows: int) -> Case:
    file = b.table(*sample(FUNCTION, rows, 0))
    return Case(
        b.empty,
        b.http("POST", "/evaluations", content=file.read_bytes()),
        lambda name: b.client.upload(name, file),
        peer=lambda _: np.loadtxt(file, delimiter=",", skiprows=1),
    )


@operation("rows", 2_000)
def evaluations(b: Bench, rows: int) -> Case:
    return Case(
        partial(b.stored, rows),
        b.http("GET", "/evaluations?format=csv"),
        b.client.evaluations,
        lambda name: b.command(f"export {name} {b.unused()}.csv")(name),
    )


@operation("rows", 50)
def fit(b: Bench, rows: int) -> Case:
    x, y = sample(FUNCTION, rows, 0)
    return Case(
        partial(b.stored, rows),
        b.http("POST", "/fits?wait=300", json={}),
        b.client.fit,
        b.command("refit {name} --no-validate"),
        lambda _: scikit_learn(x, optimised=True).fit(x, y),
    )


def prediction(b: Bench, rows: int, points: int, function: str = FUNCTION) -> Case:
    x, (scale, peer) = sample(function, points, 1)[0], fitted_peer(rows, function)
    scaled = scale(x)
    return Case(
        partial(b.fitted, rows, function),
        b.http("POST", "/predict", json={"x": x.tolist()}),
        partial(b.client.predict, x=x),
        b.command(f"predict {{name}} {b.table(x).name}"),
        lambda _: peer.predict(scaled, return_std=True),
    )


operation("points", 1, "predict-few")(lambda b, points: prediction(b, 100, points))
operation("points", 2_000, "predict")(lambda b, points: prediction(b, 100, points))


def of_function(function: str, b: Bench, rows: int) -> Case:
    """20,000 points. HTTP takes them as .npz."""
    whole, body = prediction(b, rows, 20_000, function), npz(x=sample(function, 20_000, 1)[0])
    http = b.http("POST", "/predict", content=body, headers=NPZ)
    return Case(whole.surrogate, http, whole.client, peer=whole.peer)


for each in FUNCTIONS:
    grows = each in ("Franke1", "Piston", "RobotArm")  # the peer takes seconds at 1,000 rows
    operation("rows", 100, f"predict-{each}", grows=grows)(partial(of_function, each))


@operation("points", 100)
def samples(b: Bench, points: int) -> Case:
    x, (scale, peer) = sample(FUNCTION, points, 1)[0], fitted_peer(100)
    return Case(
        partial(b.fresh, 100),
        b.http("POST", "/samples", json={"x": x.tolist(), "count": 100}),
        partial(b.client.samples, x=x, count=100),
        b.command(f"samples {{name}} {b.table(x).name} --count 100"),
        lambda _: peer.sample_y(scale(x), 100),
    )


@operation("rows", 50)
def validation(b: Bench, rows: int) -> Case:
    """The peer has five folds, and no search in them."""
    x, y = sample(FUNCTION, rows, 0)
    return Case(
        partial(b.fresh, rows),
        b.http("GET", "/validation"),
        b.client.validation,
        b.command("validate {name}"),
        lambda _: cross_val_predict(scikit_learn(x), x, y),
    )


def analysis(name: str, b: Bench, rows: int) -> Case:
    ask = getattr(b.client, name.replace("-", "_"))
    return Case(
        partial(b.fresh, rows), b.http("GET", f"/{name}"), ask, b.command(f"{name} {{name}}")
    )


for each, rows in {"learning-curve": 20, "statistics": 50, "sensitivity": 50}.items():
    operation("rows", rows, each)(partial(analysis, each))


@operation("rows", 50)
def compare(b: Bench, rows: int) -> Case:
    def fitted_twice() -> str:
        b.client.fit(name := b.fresh(rows), from_fit=1)
        return name

    http = b.http("GET", "/fits/comparison")
    return Case(fitted_twice, http, b.client.compare, b.command("compare {name}"))


@operation("rows", 50)
def suggest(b: Bench, rows: int) -> Case:
    return Case(
        partial(b.fresh, rows),
        b.http("POST", "/suggestions", json={"count": 10}),
        partial(b.client.suggest, count=10),
        b.command("suggest {name} --count 10"),
    )


@operation("rows", 50)
def optimum(b: Bench, rows: int) -> Case:
    goal = {"objectives": [{"output": "y", "goal": "minimise"}], "uncertain": ["x0"]}
    return Case(
        partial(b.fresh, rows),
        b.http("POST", "/optimum", json=goal),
        partial(b.client.optimum, **goal),
        b.command("optimum {name} --minimise y --uncertain x0"),
    )


@operation("rows", 50)
def infer(b: Bench, rows: int) -> Case:
    """Seven unknown inputs from one measurement."""
    seen = [{"y": {"y": 0.5}, "y_std": {"y": 0.01}}]
    return Case(
        partial(b.fresh, rows),
        b.http("POST", "/inferences", json={"measurements": seen}),
        partial(b.client.infer, measurements=seen),
        b.command("infer {name} --measured y=0.5 --std 0.01"),
    )


@operation("rows", 50)
def what_if(b: Bench, rows: int) -> Case:
    """A probability and its design point, with two inputs correlated."""
    asked = {"threshold": 0.9, "correlations": [{"inputs": ["x0", "x1"], "spearman": 0.8}]}
    return Case(
        partial(b.fresh, rows),
        b.http("POST", "/statistics", json=asked),
        partial(b.client.statistics, **asked),
        b.command("statistics {name} --threshold 0.9 --correlation x0,x1=0.8"),
    )


def figure(name: str, b: Bench, rows: int) -> Case:
    """The doors add the same to every figure, so only one goes through all."""
    http = b.http("GET", f"/figures/{name}.png")
    if name != "cross-sections":
        return Case(partial(b.fresh, rows), http)
    command = b.command(f"figure {{name}} {name}")
    return Case(partial(b.fresh, rows), http, partial(b.client.figure, figure=name), command)


for each in FIGURES:
    operation("rows", 50, f"figure-{each}")(partial(figure, each))


def export(kind: str, b: Bench, rows: int) -> Case:
    write = b.client.export_archive if kind == "zip" else b.client.export
    return Case(
        partial(b.fresh, rows),
        b.http("GET", f"/export.{kind}"),
        partial(write, file=b.folder / f"model.{kind}"),
        b.command(f"export {{name}} model.{kind}"),
    )


for each in ("onnx", "c", "fmu", "zip"):
    operation("rows", 50, f"export-{each}")(partial(export, each))


@operation("rows", 50, "import")
def import_archive(b: Bench, rows: int) -> Case:
    file = b.folder / f"{b.fitted(rows)}.zip"
    return Case(
        b.unused,
        b.http("POST", "/v1/archives?name={name}", content=file.read_bytes()),
        lambda name: b.client.import_archive(file, name=name),
        b.command(f"import {file.name} --name {{name}}"),
    )


# Upkeep, on a fitted surrogate: the request, the client's method and its arguments, the command.
UPKEEP = {
    "show": (("GET", "", None), ("surrogate",), "show {name}"),
    "pin": (("PATCH", "", {"default_fit": 1}), ("pin", 1), "pin {name} 1"),
    "rename": (
        ("PATCH", "", {"inputs": [{"name": "x0", "new_name": "m"}]}),
        ("rename", "x0", "m"),
        "rename {name} x0 m",
    ),
    "add-output": (
        ("PATCH", "", {"add_outputs": [{"name": "z"}]}),
        ("add_outputs", "z"),
        "add-output {name} z",
    ),
    "withdraw": (("DELETE", "/evaluations/1", None), ("withdraw", 1), "withdraw {name} 1"),
    "restore": (("POST", "/evaluations/1/restore", None), ("restore", 1), "restore {name} 1"),
    "pending": (("GET", "/suggestions?state=pending", None), ("pending",), "pending {name}"),
    "release": (("DELETE", "/suggestions", None), ("release",), "release {name}"),
    "delete": (("DELETE", "", None), ("delete",), "delete {name} --yes"),
}


def upkeep(kind: str, b: Bench, rows: int) -> Case:
    (method, path, body), (verb, *arguments), line = UPKEEP[kind]

    def prepared() -> str:
        name = b.fresh(rows)
        if kind == "restore":
            b.client.withdraw(name, 1)
        if kind in ("pending", "release"):
            b.client.suggest(name, rows, strategy="random")
        return name

    call = getattr(b.client, verb)
    return Case(
        prepared,
        b.http(method, path, json=body),
        lambda name: call(name, *arguments),
        b.command(line),
    )


for each in UPKEEP:
    operation("rows", 50, each)(partial(upkeep, each))


@operation("rows", 50)
def page(b: Bench, rows: int) -> Case:
    """A surrogate's page with its scripts and styles, but not the analyses that they ask for."""

    def load(name: str) -> None:
        text = b.api.get(f"/surrogates/{name}").raise_for_status().text
        for file in re.findall(r'"([^"]*/static/[^"]+)"', text):
            b.api.get(file).raise_for_status()

    return Case(partial(b.fresh, rows), load)
