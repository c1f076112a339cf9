import numpy as np
import pytest

from gpserve.schemas.validation import Validation
from harness import TUTORIAL_OPTIONS, add, beam_rows, create, fit, predict, problem

PLAIN = {"kernel": "matern52", "trend": "constant", "restarts": 0, "noise": "none"}
PLAIN |= {"output_transform": "none", "input_transform": "none"}


def validation(api, path, **query):
    response = api.get(f"{path}/validation", params={"wait": 120, **query})
    assert response.status_code == 200, response.text
    assert Validation.model_validate_json(response.content).model_dump() == response.json()
    return response.json()


def test_the_tutorials_options_give_the_tutorials_figures(api):
    path, (x, y) = create(api), beam_rows(123, 500)
    add(api, path, *beam_rows())
    fit(api, path, **TUTORIAL_OPTIONS)
    before = validation(api, path)["outputs"]["tip_deflection"]
    assert (before["test"], before["based_on"]) == (None, "leave_one_out")

    add(api, path, x, y, "test", labels=[f"run {k}" for k in range(500)])
    found = validation(api, path)["outputs"]["tip_deflection"]
    test = found["test"]
    assert test["relative_l2"] == pytest.approx(2.3426e-2, abs=5e-7)
    assert (test["count"], test["coverage_2sigma"]) == (500, 0.964)
    assert (found["based_on"], found["verdict"]["code"]) == ("test", "good")
    assert found["leave_one_out"] == before["leave_one_out"]

    served = predict(api, path, x)["outputs"]["tip_deflection"]
    residuals = (y[:, 0] - served["mean"]) / served["std"]
    assert test["standardised_residuals"] == pytest.approx(residuals)
    assert test["worst_rows"][0]["label"] == f"run {np.abs(residuals).argmax()}"
    assert test["worst_rows"][0]["id"] == test["ids"][np.abs(residuals).argmax()]


def test_each_output_is_validated_by_itself(sqlite_api):
    api, (x, y) = sqlite_api, beam_rows(count=30, outputs=("tip_deflection", "integrated_stress"))
    path = create(api, outputs=("tip", "constant", "never"))
    y = np.column_stack([y, np.full(30, np.nan)])
    y[:2, 0] = np.nan
    add(api, path, x, y)
    add(api, path, x[:3] + 0.1, [[None, y[0, 1], 1.0]] * 3, "test")
    assert "fit" in problem(api.get(f"{path}/validation"), 409)
    fit(api, path, outputs={"tip": PLAIN})

    found = validation(api, path)["outputs"]
    constant = found["constant"]["leave_one_out"]
    assert list(found) == ["tip", "constant"]
    assert (found["tip"]["leave_one_out"]["count"], found["tip"]["test"]) == (28, None)
    assert (constant["nrmse"], constant["r2"], constant["coverage_2sigma"]) == (None, None, None)
    assert found["constant"]["verdict"]["code"] == "good"
    assert list(validation(api, path, output="tip")["outputs"]) == ["tip"]
    assert "'tip', 'constant'" in problem(api.get(f"{path}/validation?output=top"), 422)
    assert "no model of 'never'" in problem(api.get(f"{path}/validation?output=never"), 409)


def test_training_runs_sent_again_as_a_test_do_not_decide_the_verdict(sqlite_api):
    api, x = sqlite_api, np.random.default_rng(0).uniform(size=(30, 3))
    path, y = create(api), np.random.default_rng(1).normal(size=30)
    add(api, path, x, y)
    add(api, path, x, y, "test")
    fit(api, path, **PLAIN)
    found = validation(api, path)["outputs"]["tip_deflection"]
    assert found["test"]["r2"] > 0.99
    assert found["test"]["seen_in_training"] == 30
    assert found["verdict"]["code"] == "no_skill"

    add(api, path, x[:1], [1e308], "test")
    assert "Test row 61 holds" in problem(api.get(f"{path}/validation"), 422)


def test_a_fit_from_another_refits_only_the_rows_that_tuned_it(sqlite_api):
    api, path, (x, y) = sqlite_api, create(sqlite_api), beam_rows(count=30)
    add(api, path, x[:12], y[:12])
    fit(api, path, **PLAIN)
    add(api, path, x[12:], y[12:])
    fit(api, path, from_fit=1)
    found = validation(api, path)
    left_out = found["outputs"]["tip_deflection"]["leave_one_out"]
    assert (found["fit"], left_out["count"], left_out["refits"]) == (2, 30, 12)
    assert validation(api, path, fit=1)["outputs"]["tip_deflection"]["leave_one_out"]["count"] == 12
