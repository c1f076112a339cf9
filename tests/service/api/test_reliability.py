"""Correlations, overrides and design points over HTTP."""

import json

import numpy as np
import pytest
from reliability import LOAD, STRENGTH, true_probability, utilisation
from scipy import stats

from gpserve import Client
from harness import add, create, fit, problem

STANDARD = {"type": "normal", "mean": 0, "std": 1}
PAIR = {"inputs": ["wind", "wave"], "spearman": 0.8}
PEARSON = 2 * np.sin(0.8 * np.pi / 6)
SLOPES = np.linspace([1, 1], [2, 0], 5)  # of the field


def get(api, path, **params):
    return api.get(path, params={"wait": 120, **params}).raise_for_status().json()


def stress(answer):
    return answer["outputs"]["stress"]


@pytest.fixture(scope="module")
def mast(sqlite_server):
    """Runs of two correlated loads, which are declared so. Leave it as it is."""
    api, loads = sqlite_server.api, [{"name": k, "distribution": STANDARD} for k in PAIR["inputs"]]
    path = create(api, loads, ["stress", {"name": "sway", "size": 5}])
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[3, 2.4], [2.4, 3]], 30)
    y = [[each.sum(), (SLOPES @ each).tolist()] for each in x]
    api.post(f"{path}/evaluations", json={"x": x.tolist(), "y": y}).raise_for_status()
    fit(api, path)
    api.patch(path, json={"correlations": [PAIR]}).raise_for_status()
    return path


def test_two_correlated_loads_and_80_runs_give_the_probability_within_5_percent(sqlite_api):
    loads = [{"name": k, "distribution": {"type": "gumbel", **LOAD}} for k in PAIR["inputs"]]
    strength = {"name": "strength", "distribution": {"type": "normal", **STRENGTH}}
    api, path = sqlite_api, create(sqlite_api, [*loads, strength], ["stress"])
    api.patch(path, json={"correlations": [PAIR]}).raise_for_status()
    x = np.array(api.post(f"{path}/suggestions", json={"count": 80}).json()["x"])
    add(api, path, x, utilisation(x))
    fit(api, path)
    found = stress(get(api, f"{path}/statistics", threshold=1))

    assert stats.spearmanr(x[:, :2]).statistic == pytest.approx(0.8, abs=0.05)
    assert found["probability_above"]["value"] == pytest.approx(true_probability(2**19), rel=0.05)
    assert utilisation(np.array([*found["design_point"]["x"].values()])) == pytest.approx(1, 0.01)
    assert stress(get(api, f"{path}/validation"))["verdict"]["code"] == "good"


def test_a_probability_has_its_indices_and_design_point(sqlite_api, mast):
    found = stress(get(sqlite_api, f"{mast}/statistics", output="stress", threshold=5))
    index, point = 5 / np.sqrt(2 + 2 * PEARSON), found["design_point"]
    assert (found["rare_side"], found["other_design_points"], found["warnings"]) == (
        "above",
        [],
        [],
    )
    assert found["reliability_index"]["value"] == pytest.approx(index, abs=0.02)
    assert point["form_index"]["value"] == pytest.approx(index, abs=0.01)
    assert point["x"] == pytest.approx({"wind": 2.5, "wave": 2.5}, abs=0.01)
    assert point["importance"]["wind"]["value"] == pytest.approx(0.5, abs=0.01)


def test_overrides_hold_for_one_whole_answer_even_if_it_is_polled_for(sqlite_api, mast):
    api, before = sqlite_api, sqlite_api.get(mast).json()
    overrides = {"inputs": {"wave": {"type": "constant", "value": 1}}}
    body = {"threshold": 3, "quantile": [0.5], "include_noise": False, **overrides}
    accepted = api.post(f"{mast}/statistics?wait=0", json=body)
    assert accepted.status_code == 202
    answer = api.get(f"{accepted.headers['Location']}&wait=120").json()
    assert answer == api.post(f"{mast}/statistics", json=body).json()
    assert stress(answer)["probability_above"]["value"] == pytest.approx(stats.norm.sf(2), rel=0.02)
    assert [each["code"] for each in answer["warnings"]] == ["correlated_constant"]
    sway = answer["outputs"]["sway"]
    np.testing.assert_allclose(
        [sway["mean"]["value"], sway["std"]["value"]], SLOPES.T[::-1], atol=0.01
    )
    assert sway["design_point"] == sway["overall"]["maximum"]["design_point"] is not None
    assert api.get(mast).json() == before
    query = {"threshold": 3, "overrides": json.dumps(overrides)}
    drawn = get(api, f"{mast}/figures/statistics.json", **query)
    assert drawn["statistics"]["mean"]["value"] == pytest.approx(1, abs=0.01)


def test_correlated_runs_are_pointed_out_until_they_are_declared(sqlite_server, mast):
    with Client(sqlite_server.url) as client:
        name = mast.rpartition("/")[2]
        found = client.statistics(name, output="stress", correlations=[]).outputs["stress"]
        assert found.std.value == pytest.approx(2**0.5, rel=0.01)
        [warning] = [each for each in found.warnings if each.code == "correlated_runs"]
        assert 'add {"inputs":["wind","wave"],"spearman":0.' in warning.message


def test_a_correlated_input_with_few_values_is_pointed_out_and_held(sqlite_api, mast):
    wave = {"type": "discrete", "values": [-1, 1]}
    body = {"output": "stress", "threshold": 3, "inputs": {"wave": wave}}
    answer = sqlite_api.post(f"{mast}/statistics?wait=120", json=body).json()
    point = stress(answer)["design_point"]
    assert [each["code"] for each in answer["warnings"]] == ["few_ranks"]
    assert point["x"] == pytest.approx({"wind": 2, "wave": 1}, abs=0.01)
    assert point["importance"]["wave"] is None


def test_sensitivity_says_that_it_is_shapleys_and_gives_no_sobol_index(sqlite_api, mast):
    for name, found in get(sqlite_api, f"{mast}/sensitivity")["outputs"].items():
        assert found["measure"] == "shapley"
        assert found["first_order"] == found["total"] == {"wind": None, "wave": None}
        if name == "stress":
            assert found["shapley"]["wind"]["value"] == pytest.approx(0.5, abs=0.005)
    # Where only wind acts, wave has half of what it says of wind.
    at_tip = found["pointwise"]["shapley"]["wave"]["value"][-1]
    assert at_tip == pytest.approx(PEARSON**2 / 2, abs=0.02)
    for figure in ("sensitivity", "field-sensitivity"):
        drawn = sqlite_api.get(f"{mast}/figures/{figure}.svg?wait=120").text
        assert "Shapley" in drawn
        assert "Sobol" not in drawn


def test_correlations_follow_a_rename_and_an_archive_and_can_be_cleared(api):
    path = create(api, ["wind", "wave"])
    api.patch(path, json={"correlations": [PAIR]}).raise_for_status()
    swapped = [{"name": "wind", "new_name": "wave"}, {"name": "wave", "new_name": "gust"}]
    expected = [PAIR | {"inputs": ["wave", "gust"]}]
    assert api.patch(path, json={"inputs": swapped}).json()["correlations"] == expected
    archive, name = api.get(f"{path}/export.zip").content, f"{path.rpartition('/')[2]}-copy"
    assert api.post(f"/v1/archives?name={name}", content=archive).json()["correlations"] == expected
    assert "correlations" not in api.patch(path, json={"correlations": None}).json()


@pytest.mark.parametrize(
    ("pairs", "words"),
    [
        ([("a", "b", 0.9), ("b", "c", 0.9), ("d", "a", 0.1)], "of 'a', 'b', 'c' cannot hold"),
        ([("a", "d", -1)], "of 'a', 'd' cannot hold"),
        ([("a", "b", 0.5), ("b", "a", 0.4)], "'a' and 'b' is given twice"),
        ([("a", "a", 0.5)], "names 'a' twice"),
        ([("a", "y", 0.5)], "'y', which is not an input"),
        ([("a", "metal", 0.5)], "'metal' is categorical"),
    ],
)
def test_correlations_that_cannot_hold_are_refused_by_name(sqlite_api, pairs, words):
    api, inputs = sqlite_api, [*({"name": k} for k in "abcd"), {"name": "metal", "levels": ["Ti"]}]
    given = {"correlations": [{"inputs": [a, b], "spearman": rho} for a, b, rho in pairs]}
    definition = {"name": "refused", "inputs": inputs, "outputs": [{"name": "y"}]}
    assert words in problem(api.post("/v1/surrogates", json=definition | given), 422)
    assert words in problem(api.patch(create(api, inputs, ["y"]), json=given), 422)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"inputs": {"gust": STANDARD}}, "no input named 'gust'"),
        ({"inputs": {"wind": {"type": "constant", "value": "high"}}}, "not hold 'high'"),
        ({"inputs": {"wind": STANDARD | {"type": "truncated_normal"}}}, "lower, upper or both"),
        ({"inputs": {"wind": STANDARD | {"type": "lognormal", "shift": 1}}}, "than the shift"),
        ({"correlations": [PAIR | {"spearman": 1}]}, "not positive definite"),
    ],
)
def test_a_bad_override_is_named(sqlite_api, mast, overrides, words):
    api, path = sqlite_api, f"{mast}/statistics"
    assert words in problem(api.post(path, json=overrides), 422)
    assert words in problem(api.get(path, params={"overrides": json.dumps(overrides)}), 422)
