from typing import get_args

import numpy as np
import pytest

from gpserve.schemas.fits import Kernel
from gpserve_engine.gp.kernels import KERNELS
from harness import (
    add,
    beam_rows,
    create,
    eventually,
    fit,
    has_ended,
    predict,
    problem,
    start_slow_fit,
)

X, Y = beam_rows(count=20)
ELSEWHERE = beam_rows(123, 10)[0]


@pytest.fixture
def path(api):
    path = create(api)
    add(api, path, X, Y)
    return path


def served(api, path, **query):
    return predict(api, path, ELSEWHERE, **query)["outputs"]["tip_deflection"]


def test_the_schema_offers_exactly_the_engines_kernels():
    assert set(get_args(Kernel)) == set(KERNELS)


def test_a_fit_is_accepted_at_once_and_found_at_its_location(api, path):
    accepted = api.post(f"{path}/fits")

    ended = api.get(accepted.headers["Location"], params={"wait": 120}).json()

    assert (accepted.status_code, accepted.headers["Location"]) == (202, f"{path}/fits/1")
    assert (ended["state"], ended["progress"], ended["error"]) == ("succeeded", 1.0, None)
    assert ended["seconds"] > 0
    assert api.get(f"{path}/fits").json() == {"total": 1, "items": [ended]}
    assert "already succeeded" in problem(api.post(f"{path}/fits/1/cancel"), 409)


def test_a_refit_goes_live_at_once_unless_a_fit_is_pinned(api, path):
    for number in (1, 2):
        fit(api, path, kernel="matern52")
        assert predict(api, path, X)["fit"] == number

    api.patch(path, json={"default_fit": 1})
    fit(api, path, kernel="matern32")
    assert [predict(api, path, X, fit=number)["fit"] for number in (None, 3, None)] == [1, 3, 1]

    api.patch(path, json={"default_fit": None})
    assert predict(api, path, X)["fit"] == 3
    problem(api.patch(path, json={"default_fit": 4}), 404)


def test_a_retry_with_its_key_starts_no_second_fit(api, path):
    def post():
        return api.post(f"{path}/fits?wait=120", json={}, headers={"Idempotency-Key": "k"}).json()

    assert post() == post()
    assert api.get(f"{path}/fits").json()["total"] == 1


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"kernel": "cubic"}, "matern52"),
        ({"kernal": "matern52"}, "kernal"),
        ({"noise": -1}, "noise"),
        ({"length_scales": [1, 1]}, "length_scales"),
        ({"length_scales": [1, 1, 1], "length_scale_bounds": [0.1, 10]}, "length_scale_bounds"),
        ({"length_scale_bounds": [10, 0.1]}, "length_scale_bounds"),
        ({"input_transform": "log"}, "xi1"),
        ({"outputs": {"tip": {}}}, "'tip'"),
        ({"outputs": {"tip_deflection": {"length_scales": [1]}}}, "tip_deflection"),
        ({"from_fit": 1, "kernel": "matern32"}, "kernel"),
    ],
)
def test_bad_options_are_refused_up_front_by_name(api, path, options, named):
    assert named in problem(api.post(f"{path}/fits", json=options), 422)
    assert api.get(f"{path}/fits").json()["total"] == 0


def test_too_few_rows_are_told_how_many_are_needed(api):
    path = create(api)
    for row in range(3):
        assert "at least 3" in problem(api.post(f"{path}/fits", json={}), 422)
        add(api, path, X[row : row + 1], Y[row : row + 1])
    assert fit(api, path)["rows"] == 3


def test_each_output_is_fitted_by_itself_and_a_bad_one_stops_no_other(api, path):
    several = create(api, outputs=["empty", "tip_deflection", "patchy"])
    patchy = np.where(np.arange(20) < 4, np.nan, Y[:, 0])
    add(api, several, X, np.column_stack([np.full(20, np.nan), Y, patchy]))

    outputs = fit(api, several, outputs={"patchy": {"kernel": "matern32"}})["outputs"]
    fit(api, path)

    assert [each["state"] for each in outputs.values()] == ["failed", "succeeded", "succeeded"]
    assert (outputs["patchy"]["rows"], outputs["patchy"]["failed_runs"]) == (16, 4)
    assert outputs["empty"]["failed_runs"] == 20
    assert {each["kernel"] for each in outputs["patchy"]["components"]} == {"matern32"}
    assert list(predict(api, several, X)["outputs"]) == ["tip_deflection", "patchy"]
    assert served(api, several) == served(api, path)


def test_known_noise_reaches_the_model(api):
    path, noisy = create(api), np.arange(20) % 2 == 1
    y_std = np.where(noisy, 0.5, 1e-6)[:, None]
    add(api, path, X, Y + 0.5 * noisy[:, None], y_std=y_std.tolist())
    fit(api, path)

    error = np.abs(predict(api, path, X)["outputs"]["tip_deflection"]["mean"] - Y[:, 0])

    assert error[~noisy].max() < 1e-3
    assert np.median(error[noisy]) < 0.25


def test_from_fit_keeps_the_hyperparameters_and_takes_todays_rows(api, path):
    def length_scales(ended):
        return [each["length_scales"] for each in ended["outputs"]["tip_deflection"]["components"]]

    first = fit(api, path)
    fit(api, path, from_fit=1)
    add(api, path, *beam_rows(7, 10))
    third = fit(api, path, from_fit=1)

    assert served(api, path, fit=2)["mean"] == pytest.approx(served(api, path, fit=1)["mean"])
    assert (length_scales(third), third["rows"]) == (length_scales(first), 30)
    problem(api.post(f"{path}/fits", json={"from_fit": 9}), 404)


def test_what_a_component_reports_is_accepted_back_as_options(api, path):
    options = {
        "kernel": "matern52",
        "trend": "constant",
        "noise": "none",
        "output_transform": {"type": "shifted_log", "origin": -1.0},
        "input_transform": ["none", {"type": "shifted_log", "origin": -9.0}, "none"],
        "calibrate": False,
    }
    (reported,) = fit(api, path, **options)["outputs"]["tip_deflection"]["components"]
    for not_an_option in ("weight", "neg_log_likelihood", "std_factor"):
        del reported[not_an_option]

    fit(api, path, **reported, calibrate=False)

    assert reported["input_transform"] == options["input_transform"]
    for quantity, values in served(api, path, fit=1).items():
        assert served(api, path, fit=2)[quantity] == pytest.approx(values, rel=1e-5)


def test_a_running_fit_reports_progress_and_cancelling_kills_its_process(server, api):
    path = start_slow_fit(api)
    process = server.job_process(path)
    eventually(lambda: api.get(f"{path}/fits/1").json()["progress"] > 0)

    running = api.get(f"{path}/fits/1?wait=0.05").json()
    problem(api.post(f"{path}/predict?fit=1", json={"x": [[0, 0, 0]]}), 409)
    assert predict(api, "/v1/surrogates/beam", X)["fit"] == 1
    cancelled = api.post(f"{path}/fits/1/cancel").json()
    eventually(lambda: has_ended(process))

    assert running["state"] == "running"
    assert running["stage"].endswith("of 200)")
    assert cancelled["state"] == "cancelled"
    assert api.post(f"{path}/fits/1/cancel").json() == api.get(f"{path}/fits/1").json() == cancelled


def test_deleting_a_surrogate_stops_its_fit(server, api):
    path = start_slow_fit(api)
    process = server.job_process(path)

    api.delete(path)

    assert eventually(lambda: has_ended(process))
