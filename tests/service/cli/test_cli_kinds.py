"""Choices, fields, fidelities and gradients, from files to answers on the command line."""

import io
import json
import uuid

import numpy as np
import pandas as pd
import pytest

QUICK = ["--no-validate", "--option", "kernel=matern52", "--option", "restarts=0"]
TIME = [0.0, 0.5, 2.0]
RANDOM = np.random.default_rng(0)
RUNS = pd.DataFrame(
    {"material": ["steel", "=oak"] * 12, "ribs": RANDOM.integers(2, 6, 24), "a": RANDOM.random(24)}
)
RUNS["mass"] = RUNS.ribs + RUNS.a + (RUNS.material == "steel")
CURVES = RUNS.join(pd.DataFrame(np.outer(RUNS.mass, np.add(TIME, 1)), columns=TIME))


@pytest.fixture
def name():
    return uuid.uuid4().hex


def frame(result):
    return pd.read_csv(io.StringIO(result.stdout))


def test_every_verb_takes_a_curve_of_choices(gpserve, name):
    CURVES.to_csv("runs.csv", index=False)
    flags = ["--outputs", "mass", "--field", "u", "--over", "time", "--integer", "ribs"]

    told = gpserve("fit", "runs.csv", "--name", name, *flags, *QUICK).stderr

    assert "Inputs: material (2 levels: =oak, steel), ribs (integer), a\n" in told
    assert "Outputs: mass, u (3 values over time)\n" in told
    predicted = frame(gpserve("predict", name, "runs.csv", "--output", "u"))
    assert list(predicted.material[:2]) == ["steel", "'=oak"]
    np.testing.assert_allclose(predicted["u_mean[time=2]"], CURVES[2.0], rtol=0.01)
    assert "u_2[time=0.5]" in frame(gpserve("samples", name, "runs.csv", "--count", "2"))
    assert "maximum of u" in gpserve("statistics", name, "--output", "u").stdout
    assert "3 values over time" in gpserve("show", name).stdout
    points = frame(gpserve("suggest", name, "--strategy", "sobol"))
    assert (points.ribs.dtype, set(points.material)) == (int, {"steel", "'=oak"})
    points.assign(mass=1, u0=1, u1=2, u2=3).to_csv("more.csv", index=False)
    gpserve("add", name, "more.csv")
    assert frame(gpserve("pending", name)).empty
    gpserve("export", name, "all.csv")
    assert "29 of these runs" in gpserve("add", name, "all.csv").stderr


def test_a_grown_file_may_bring_a_new_level(gpserve, name):
    command = ["fit", "runs.csv", "--name", name, "--outputs", "mass", "--json", *QUICK]
    RUNS.to_csv("runs.csv", index=False)
    gpserve(*command)
    pd.concat([RUNS, RUNS[:2].assign(material="brass")]).to_csv("runs.csv", index=False)

    report = json.loads(gpserve(*command).stdout)

    assert report["added"] == 2
    assert report["surrogate"]["inputs"][0]["levels"] == ["=oak", "steel", "brass"]


def test_cheap_runs_may_be_in_files_of_their_own(gpserve, name):
    a = np.linspace(0, 1, 12)
    pd.DataFrame({"a": a[::3], "y": np.sin(4 * a[::3]) + 1}).to_csv("dear.csv", index=False)
    pd.DataFrame({"a": a}).to_csv("x.csv", index=False)
    pd.DataFrame({"y": np.sin(4 * a)}).to_csv("y.csv", index=False)
    command = ["fit", "dear.csv", "--cheap", "x.csv", "--cheap", "y.csv", "--outputs", "y"]

    told = gpserve(*command, "--name", name, "--costs", "1,20", *QUICK).stderr
    again = gpserve(*command, "--name", name, *QUICK).stderr
    gpserve("add", name, "dear.csv", "--fidelity", "low")

    assert "Fidelities, cheapest first: low (12 runs), high (4 runs)" in told
    assert "16 runs, 0 of them new" in again
    assert ["low", "1", "16", "0"] in map(str.split, gpserve("show", name).stdout.splitlines())
    assert name in gpserve("list").stdout
    gpserve("suggest", name, "--strategy", "sobol", "--fidelity", "low", "-n", "2")
    assert list(frame(gpserve("pending", name)).fidelity) == ["low", "low"]


def test_gradients_are_fitted_on_request(gpserve, sqlite_api, name):
    a = np.linspace(0, 1, 5)
    pd.DataFrame({"a": a, "y": a**2, "dy_da": 2 * a}).to_csv("runs.csv", index=False)

    told = gpserve("fit", "runs.csv", "--name", name, "--outputs", "y", "--gradients", *QUICK)

    assert "Gradients: 1 column, with values in 5 runs" in told.stderr
    assert sqlite_api.get(f"/v1/surrogates/{name}/evaluations/5").json()["gradients"] == [[2]]
