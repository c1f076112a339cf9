"""Matching measurements, through the command line, the client and HTTP."""

import json
from pathlib import Path

import numpy as np
import pytest

from gpserve import Client
from gpserve.errors import InvalidError
from harness import create, fit

T = np.linspace(0, 1, 20)
INPUTS = [
    {"name": "load", "distribution": {"type": "uniform", "lower": 1, "upper": 2}},
    {"name": "rate", "distribution": {"type": "uniform", "lower": 0, "upper": 2}},
    {"name": "alloy", "levels": ["steel", "tin"]},
]


def simulate(load, rate, alloy):
    return [(load * np.exp(-rate * T) + 0.3 * (alloy == "tin") * T**2).tolist(), load + rate]


@pytest.fixture(scope="module")
def rig(sqlite_server):
    api, random = sqlite_server.api, np.random.default_rng(0)
    path = create(api, INPUTS, [{"name": "u", "coordinates": {"t": T.tolist()}}, {"name": "sum"}])
    api.patch(path, json={"correlations": [{"inputs": ["load", "rate"], "spearman": 0.5}]})
    x = [[random.uniform(1, 2), random.uniform(0, 2), each] for each in ["steel", "tin"] * 12]
    api.post(
        f"{path}/evaluations", json={"x": x, "y": [simulate(*k) for k in x]}
    ).raise_for_status()
    fit(api, path, kernel="squared_exponential", noise="none")
    return path.rpartition("/")[2]


def test_from_a_table_to_a_posterior_its_figure_and_more_runs(gpserve, rig):
    rows = [
        f"{load},{t},{u}"
        for load in (1.2, 1.8)
        for t, u in list(zip(T, simulate(load, 0.7, "tin")[0], strict=True))[::2]
    ]
    Path("seen.csv").write_text("\n".join(["load,t,u", *rows]))
    common = "--std", "0.02", "--no-discrepancy", "--json"

    ran = gpserve("infer", rig, "seen.csv", "--figure", "p.svg", *common)
    more = gpserve("suggest", rig, "-n", "2", "--measurements", "seen.csv", *common)

    found, points = json.loads(ran.stdout), json.loads(more.stdout)
    rate, alloy = found["parameters"].values()
    assert rate["lower"] < 0.7 < rate["upper"] < rate["lower"] + 0.15
    assert alloy["probabilities"]["tin"] > 0.99
    assert (found["inputs"], found["samples"][0][1]) == (["rate", "alloy"], "tin")
    assert found["fitted"][1]["u"]["value"] == pytest.approx(simulate(1.8, 0.7, "tin")[0], abs=0.02)
    assert "Measured and fitted u" in Path("p.svg").read_text()
    assert points["strategy"] == "posterior"
    assert [x[1:] for x in points["x"]] == [[pytest.approx(0.7, abs=0.2), "tin"]] * 2


def test_the_client_is_seeded_and_names_what_is_wrong(sqlite_server, rig):
    known = {"load": 1.5, "alloy": "tin"}
    seen = {"x": known, "y": {"sum": np.float64(2.5)}, "y_std": {"sum": 0.1}}
    with Client(sqlite_server.url) as client:
        found = client.infer(rig, [seen], discrepancy=False)
        again = client.infer(rig, [seen], discrepancy=False, seed=0)
        drawn = json.loads(client.figure(rig, "posterior", "json", answer=found.id))

        for wrong, cause in (
            ([seen, {"y": {"sum": 1}}], r"measurements\[1\].x lacks 'alloy'"),
            ([seen | {"x": known | {"rate": 1}}], "Every input is given"),
            ([seen | {"x": {"alloy": "gold"}}], "one of the levels"),
            ([{"y": {"u": [1, 2]}}], "a list of 2 for 'u': give a list of 20"),
            ([{"y": {"top": 1}}], "no output named 'top'"),
            ([{"y": {"sum": None}}], "hold no value"),
            ([{"y": {"sum": 1}, "y_std": {"sum": -1}}], "y_std"),
        ):
            with pytest.raises(InvalidError, match=cause):
                client.infer(rig, wrong)

    rate = found.parameters["rate"]
    assert [rate.value, rate.lower, rate.upper] == pytest.approx([1, 0.804, 1.196], abs=0.015)
    assert [each.code for each in found.warnings] == ["correlated_setting"]
    assert again.samples == found.samples
    assert drawn["matches"][0]["y"] == [[2.5]]
