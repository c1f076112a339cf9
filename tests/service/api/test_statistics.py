"""Statistics and sensitivity over HTTP, and their figures."""

import numpy as np
import pytest

from harness import add, beam_rows, create, fit, problem

BEAM = "/v1/surrogates/beam"


def get(api, path, **params):
    response = api.get(path, params={"wait": 120, **params})
    assert response.status_code == 200, response.text
    return response.json()


def codes(answer):
    return [each["code"] for each in answer["warnings"]]


def test_the_beams_statistics(api):
    answer = get(api, f"{BEAM}/statistics", threshold=20)
    tip = answer["outputs"]["tip_deflection"]
    assert (answer["fit"], answer["warnings"]) == (1, [])
    assert tip["mean"]["value"] == pytest.approx(9.575292, rel=1e-3)
    assert tip["std"]["value"] == pytest.approx(2.597884, rel=5e-3)
    assert tip["quantiles"]["0.95"]["value"] == pytest.approx(14.332, rel=0.01)
    assert tip["probability_above"]["value"] == pytest.approx(1.97e-3, rel=0.05)
    assert tip["probability_below"]["lower"] < 1 - 1.97e-3 < tip["probability_below"]["upper"]


def test_the_beams_sensitivity(sqlite_api):
    tip = get(sqlite_api, f"{BEAM}/sensitivity")["outputs"]["tip_deflection"]
    truth = {"first_order": [0.61258, 0.33624, 0.03514], "total": [0.62622, 0.35164, 0.03825]}
    for kind, indices in truth.items():
        found = [tip[kind][name]["value"] for name in ("xi1", "xi2", "xi3")]
        np.testing.assert_allclose(found, indices, atol=0.005)
    assert (np.diff(tip["main_effects"]["xi1"]["value"]) < 0).all()  # stiffer bends less


def test_an_answer_follows_the_distributions_and_says_what_it_assumed(sqlite_api):
    api, path = sqlite_api, create(sqlite_api, ["a"], ["y"])
    assert "No fit" in problem(api.get(f"{path}/statistics"), 409)
    x = np.linspace(2, 4, 12)[:, None]
    add(api, path, x, 3 * x)
    fit(api, path)
    assumed = get(api, f"{path}/statistics", quantile=[0.9, 0.1])
    assert codes(assumed) == codes(get(api, f"{path}/sensitivity")) == ["assumed_uniform"]
    quantiles = {p: each["value"] for p, each in assumed["outputs"]["y"]["quantiles"].items()}
    assert quantiles == pytest.approx({"0.1": 6.6, "0.9": 11.4}, abs=0.01)

    normal = {"type": "normal", "mean": 4.3, "std": 0.1}
    api.patch(path, json={"inputs": [{"name": "a", "distribution": normal}]}).raise_for_status()
    declared = get(api, f"{path}/statistics", threshold=13.5)
    assert declared["outputs"]["y"]["mean"]["value"] == pytest.approx(12.9, abs=0.05)
    assert codes(declared) == []
    assert codes(declared["outputs"]["y"]) == ["extrapolated", "threshold_not_reached"]


def test_constant_failed_and_declared_log_outputs_are_each_explained(sqlite_api):
    api, outputs = sqlite_api, ["tip_deflection", "integrated_stress", "never"]
    path, (x, y) = create(api, outputs=outputs), beam_rows(count=20, outputs=outputs[:2])
    y[0, 0] = np.nan
    add(api, path, x, np.column_stack([y, np.full(20, np.nan)]))
    fit(api, path, outputs={"tip_deflection": {"output_transform": "log"}})
    tip, stress = get(api, f"{path}/statistics", threshold=0)["outputs"].values()
    assert codes(tip) == ["failed_runs", "ruled_out_by_transform"]
    assert (stress["std"]["upper"], stress["density"]) == (0, None)
    indices = get(api, f"{path}/sensitivity", output=outputs[1])["outputs"]
    assert list(indices) == [outputs[1]]
    assert indices[outputs[1]]["total"] == {"xi1": None, "xi2": None, "xi3": None}
    assert "no model of 'never'" in problem(api.get(f"{path}/statistics?output=never"), 409)
    assert "no output named 'w'" in problem(api.get(f"{path}/sensitivity?output=w"), 422)


def test_a_slow_answer_is_polled_for_and_then_kept(sqlite_api):
    accepted = sqlite_api.get(f"{BEAM}/sensitivity?seed=77&wait=0")
    assert accepted.status_code == 202
    assert "fit=1" in accepted.headers["Location"]
    answer = get(sqlite_api, f"{BEAM}/sensitivity", seed=77)
    assert sqlite_api.get(accepted.headers["Location"]).json() == answer


@pytest.mark.parametrize("query", ["threshold=nan", "threshold=inf", "quantile=1", "seed=-1"])
def test_a_bad_parameter_is_named(sqlite_api, query):
    assert query.split("=")[0] in problem(sqlite_api.get(f"{BEAM}/statistics?{query}"), 422)
