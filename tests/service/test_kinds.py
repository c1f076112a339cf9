"""The contract: every kind of input, output and run works in every operation.

Answers are held to the simulator itself, and every other door to the answer of `/predict`.
"""

import io
import json
import re
import uuid
from functools import cached_property
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import umbridge
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import gpserve
from gpserve.cli import app
from gpserve.usecases.figures import RECIPES
from harness import fit, problem
from harness.exports import RUNNERS
from harness.panel import METALS, Panel

KINDS = [
    Panel(choices=True),
    Panel(field=True),
    Panel(fidelities=True),
    Panel(gradients=True),
    Panel(choices=True, field=True),
    Panel(choices=True, fidelities=True),
    Panel(choices=True, gradients=True),
    Panel(field=True, fidelities=True),
]
# Analyses refit many times, so they get fit 1, whose options spare it the search. Fit 2 is served.
QUICK = {"kernel": "matern52", "trend": "constant", "noise": "none", "restarts": 0}
QUICK |= {"input_transform": "none", "output_transform": "none"}
LIMIT = 2.4


def new_name():
    return f"s-{uuid.uuid4().hex[:12]}"


class Study:
    """A surrogate of one kind, with the panel's runs sent as JSON unless it is to be `empty`."""

    def __init__(self, server, kind, *, empty=False):
        self.api, self.url, self.kind, self.name = server.api, server.url, kind, new_name()
        self.path, self.x = f"/v1/surrogates/{self.name}", kind.points(12, seed=9)
        self.api.post("/v1/surrogates", json=kind.definition(self.name)).raise_for_status()
        for body in [] if empty else kind.batches():
            self.post("evaluations", body)

    def request(self, method, route, **options):
        response = self.api.request(method, f"{self.path}/{route}", **options)
        assert response.status_code in (200, 201), response.text[:2000]
        return response

    def get(self, route, **query):
        return self.request("GET", route, params={"wait": 120, **query})

    def analysis(self, route, **query):
        return self.get(route, fit=1, **query).json()["outputs"]["sag"]

    def post(self, route, body, **query):
        return self.request("POST", route, json=body, params={"wait": 120, **query}).json()

    def predict(self, x, **options):
        answer = self.post("predict", {"x": self.kind.rows(x), **options})
        return {name: np.array(values) for name, values in answer["outputs"]["sag"].items()}

    @cached_property
    def predicted(self):
        return self.predict(self.x, include=["gradient"])

    def flat(self, quantity):
        """A quantity of `predicted`, with an axis for the output's values even if there is one."""
        return self.predicted[quantity] if self.kind.field else self.predicted[quantity][:, None]

    def runs(self, name=None):
        path = f"/v1/surrogates/{name or self.name}/evaluations"
        items = self.api.get(path).raise_for_status().json()["items"]
        return [[each.get(part) for part in ("x", "y", "fidelity", "gradients")] for each in items]

    def nrmse(self, mean):
        truth = self.kind.sag(self.x)
        assert mean.shape == truth.shape
        return np.sqrt(np.mean((mean - truth) ** 2) / truth.var(axis=0).mean())


@pytest.fixture(scope="module", params=KINDS, ids=str)
def study(request, sqlite_server):
    study = Study(sqlite_server, request.param)
    fit(study.api, study.path, **QUICK)
    fit(study.api, study.path)
    return study


@pytest.fixture
def empty(study, sqlite_server):
    return Study(sqlite_server, study.kind, empty=True)


def test_json_comes_back_as_it_was_sent(study):
    sent = [
        [x, y, body.get("fidelity"), body["gradients"][row] if "gradients" in body else None]
        for body in study.kind.batches()
        for row, (x, y) in enumerate(zip(body["x"], body["y"], strict=True))
    ]

    assert study.runs() == sent


@pytest.mark.parametrize("origin", ["written", "exported"])
def test_a_table_stores_what_json_does(study, empty, origin):
    text = (
        study.kind.table() if origin == "written" else study.get("evaluations", format="csv").text
    )

    empty.request("POST", "evaluations", content=text, headers={"Content-Type": "text/csv"})

    assert empty.runs() == study.runs()


def test_predictions_are_near_the_simulator_and_their_std_covers_it(study):
    found, truth = study.predicted, study.kind.sag(study.x)

    assert study.nrmse(found["mean"]) < 0.1
    assert {found[each].shape for each in ("std", "lower", "upper")} == {truth.shape}
    assert np.mean(abs(found["mean"] - truth) <= 3 * found["std"] + 1e-9) >= 0.8
    assert found["gradient"].shape == (*truth.shape, len(study.kind.inputs))
    step = 1e-3 * np.eye(len(study.kind.inputs))[0]
    ahead, behind = (study.predict(study.x + each)["mean"] for each in (step, -step))
    assert_allclose(found["gradient"][..., 0], (ahead - behind) / 2e-3, atol=0.01)


def test_a_covariance_is_given_of_all_but_a_field(study):
    if study.kind.field:
        body = {"x": study.kind.rows(study.x), "include": ["covariance"]}
        refused = study.api.post(f"{study.path}/predict", json=body)
        assert "covariance of a field" in problem(refused, 422)
    else:
        found = study.predict(study.x, include=["covariance"])
        assert_allclose(np.sqrt(np.diag(found["covariance"])), found["std"], rtol=0.02, atol=1e-7)


def test_samples_scatter_as_the_prediction_says(study):
    answer = study.post("samples", {"x": study.kind.rows(study.x), "count": 200})

    paths, std = np.array(answer["outputs"]["sag"]), study.predicted["std"]
    assert paths.shape == (200, len(study.x), *study.kind.shape)
    assert np.all(abs(paths.mean(axis=0) - study.predicted["mean"]) <= std + 1e-6)
    assert 0.3 < paths.std(axis=0).mean() / std.mean() < 1.5


def test_validation_judges_by_the_dearest_runs(study):
    study.post("evaluations", study.kind.batch(study.x), split="test")
    if study.kind.fidelities:
        study.post("evaluations", study.kind.batch(study.x[:3], "coarse"), split="test")

    found = study.analysis("validation")

    assert found["leave_one_out"]["count"] == len(study.kind.batches()[-1]["x"])
    assert found["leave_one_out"]["nrmse"] < 0.3
    assert found["test"]["count"] == len(study.x)
    quick = study.post("predict", {"x": study.kind.rows(study.x)}, fit=1)["outputs"]["sag"]
    assert found["test"]["nrmse"] == pytest.approx(study.nrmse(np.array(quick["mean"])), rel=0.1)


def test_the_learning_curve_falls(study):
    errors = study.analysis("learning-curve")["errors"]

    assert errors[-1] < errors[0]


def test_statistics_are_those_of_the_simulator(study):
    y = study.kind.sag(study.kind.points(20_000, seed=5))

    found = study.analysis("statistics", threshold=LIMIT)

    assert_allclose(found["mean"]["value"], y.mean(axis=0), rtol=0.02)
    assert_allclose(found["std"]["value"], y.std(axis=0), rtol=0.08)
    passes = (y > LIMIT).reshape(len(y), -1).any(axis=1)
    assert found["probability_above"]["value"] == pytest.approx(passes.mean(), abs=0.04)


def test_each_input_has_the_sobol_index_that_the_simulator_gives_it(study):
    kind = study.kind
    x, other = kind.points(20_000, seed=5), kind.points(20_000, seed=6)
    y, expected = kind.sag(x), {}
    for j, name in enumerate(kind.names):  # Jansen's estimator
        moved = kind.sag(np.where(np.arange(x.shape[1]) == j, other, x))
        expected[name] = np.mean((moved - y) ** 2) / 2 / y.var(axis=0).mean()

    found = study.analysis("sensitivity")["total"]

    assert {name: each["value"] for name, each in found.items()} == pytest.approx(
        expected, abs=0.05
    )


def test_suggestions_can_be_run_and_their_runs_clear_them(study):
    kind, answer = study.kind, study.post("suggestions", {"count": 3})

    x, fidelities = kind.read(answer["x"]), answer.get("fidelity") or ["fine"] * 3
    assert (answer["strategy"], "fidelity" in answer) == ("ivar", kind.fidelities)
    assert json.dumps(kind.rows(x)) == json.dumps(answer["x"])  # text for levels, and 2 for 2.0
    assert study.get("suggestions", state="pending").json()["total"] == 3
    for point, fidelity in zip(x, fidelities, strict=True):
        added = study.post("evaluations", kind.batch(point[None], fidelity))
        study.api.delete(f"{study.path}/evaluations/{added['first_id']}").raise_for_status()
    assert study.get("suggestions", state="pending").json()["total"] == 0


def test_the_best_design_is_near_the_simulators_and_is_drawn(study):
    kind, floor = study.kind, {"output": "sag", "lower": 2.2}
    goal = {"objectives": [{"output": "sag", "goal": "minimise"}], "constraints": [floor]}
    if kind.field:  # the bound is to hold at the peak, which is what is minimised
        floor["summary"] = "maximum"

    found = study.post("optimum", goal, fit=1)

    assert 2.17 < kind.sag(kind.read(found["x"])).max() < 2.45
    assert np.shape(found["outputs"]["sag"]["mean"]) == (1, *kind.shape)
    assert "Subject to 2.2" in study.get("figures/optimum.svg", answer=found["id"]).text


# `convergence` takes dozens of full searches, and the other two draw an answer that was kept.
@pytest.mark.parametrize("figure", sorted({*RECIPES} - {"convergence", "optimum", "posterior"}))
def test_each_figure_is_drawn(study, figure):
    if figure.startswith("field") and not study.kind.field:
        refused = study.api.get(f"{study.path}/figures/{figure}.svg")
        assert "shows a field" in problem(refused, 422)
    else:
        svg = study.get(f"figures/{figure}.svg", fit=1, threshold=LIMIT).content
        drawn = ElementTree.fromstring(svg)
        words = re.findall(
            r"\w+", " ".join(each.text or "" for each in drawn.iterfind(".//{*}text"))
        )
        assert {"sag", "load"} & set(words)
        assert not {"nan", "inf", "None"} & set(words)


def test_the_page_is_served(study):
    assert "sag" in study.api.get(f"/surrogates/{study.name}").raise_for_status().text


def test_from_fit_on_the_same_runs_changes_nothing(study):
    archive = study.get("export.zip").content
    path = study.api.post(f"/v1/archives?name={new_name()}", content=archive).headers["Location"]

    fit(study.api, path, from_fit=2)

    again = study.api.post(f"{path}/predict", json={"x": study.kind.rows(study.x)}).json()
    assert again["fit"] == 3
    assert np.all(
        abs(again["outputs"]["sag"]["mean"] - study.predicted["mean"])
        <= study.predicted["std"] / 10 + 1e-7
    )


def test_the_client_sends_and_gets_arrays(study, empty):
    kind = study.kind
    with gpserve.Client(study.url) as client:
        for body in kind.batches():
            x, fidelity = kind.read(body["x"]), body.get("fidelity")
            slopes = kind.slopes(x) if kind.gradients else None
            y = kind.sag(x, fidelity or "fine")
            client.add(empty.name, body["x"], y, fidelity=fidelity, gradients=slopes)
        found = client.predict(study.name, kind.rows(study.x))

    assert empty.runs() == study.runs()
    assert_array_equal(found["sag"].std, study.predicted["std"])
    assert_array_equal(found.mean, study.flat("mean"))


def test_the_command_line_fits_a_table_and_predicts(study, tmp_path):
    def run(*arguments):
        words, environment = list(map(str, arguments)), {"GPSERVE_URL": study.url}
        result = CliRunner().invoke(app, words, env=environment, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    kind, name = study.kind, new_name()
    (runs := tmp_path / f"{name}.csv").write_text(kind.table())
    pd.DataFrame(kind.rows(study.x), columns=kind.names).to_csv(tmp_path / "x.csv", index=False)
    flags = ["--field" if kind.field else "--outputs", "sag", "--inputs", ",".join(kind.names)]
    flags += ["--integer", "ribs", "--periodic", "angle=360"] * kind.choices

    run("fit", runs, *flags, "--no-validate")
    table = pd.read_csv(io.StringIO(run("predict", name, tmp_path / "x.csv")))

    assert study.runs(name) == study.runs()
    assert not kind.choices or set(table["metal"]) == set(METALS)
    assert study.nrmse(table.filter(like="sag_mean").to_numpy().reshape(-1, *kind.shape)) < 0.1


def test_an_archive_holds_the_runs_and_predicts_the_same(study, tmp_path):
    name, archive, rows = new_name(), study.get("export.zip").content, study.kind.rows(study.x)
    (tmp_path / "panel.zip").write_bytes(archive)

    copy = study.api.post(f"/v1/archives?name={name}", content=archive).raise_for_status().json()
    loaded = gpserve.load(tmp_path / "panel.zip")

    assert copy["outputs"] == study.api.get(study.path).json()["outputs"]
    assert study.runs(name) == study.runs()
    served = study.api.post(f"/v1/surrogates/{name}/predict", json={"x": rows}).json()
    for quantity in ("mean", "std"):
        assert_array_equal(served["outputs"]["sag"][quantity], study.predicted[quantity])
        local = getattr(loaded.predict(rows), quantity)
        assert np.all(abs(local - study.flat(quantity)) <= 0.02 * study.flat("std"))


def test_a_fit_with_no_service_is_the_same(study):
    table = pd.read_csv(io.StringIO(study.kind.table()))

    model = gpserve.fit(table, **study.kind.definition(study.name), **QUICK)

    rows = study.kind.rows(study.x)
    served = study.post("predict", {"x": rows}, fit=1)["outputs"]["sag"]
    assert_allclose(model.predict(rows)["sag"].mean, served["mean"], rtol=1e-9)
    assert_allclose(model.predict(rows)["sag"].std, served["std"], rtol=1e-4)


def test_umbridge_takes_indexes_and_gives_flat_values(study, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    model, point = umbridge.HTTPModel(study.url, study.name), [study.x[0].tolist()]
    std, jacobian = study.flat("std")[0], study.flat("gradient")[0]
    weights, direction = np.arange(1.0, len(std) + 1), np.ones(len(point[0]))

    means, stds = model(point)

    assert model.get_output_sizes() == [len(std)] * 2
    assert np.all(abs(means - study.flat("mean")[0]) <= 0.01 * std)
    assert_allclose(stds, std, rtol=0.02)
    assert_allclose(model.gradient(0, 0, point, weights.tolist()), weights @ jacobian, atol=1e-4)
    along = model.apply_jacobian(0, 0, point, direction.tolist())
    assert_allclose(along, jacobian @ direction, atol=1e-4)
    assert np.shape(model.apply_jacobian(1, 0, point, direction.tolist())) == std.shape


@pytest.mark.parametrize("suffix", RUNNERS)
def test_an_export_predicts_what_the_service_does(study, suffix):
    mean, std = RUNNERS[suffix](study.get(f"export.{suffix}").content, study.x)

    assert mean.shape == std.shape == study.flat("mean").shape
    assert np.all(abs(mean - study.flat("mean")) <= 0.01 * study.flat("std") + 1e-9)
    assert_allclose(std, study.flat("std"), rtol=0.02)
