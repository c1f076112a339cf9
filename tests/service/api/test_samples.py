import numpy as np
import pytest
from sklearn.gaussian_process.kernels import Matern

from harness import add, create, fit, predict, problem

PRIOR = {"source": "prior", "kernel": "matern32", "length_scales": [2.0]}


def samples(api, path, x, **fields):
    response = api.post(f"{path}/samples", json={"x": np.c_[x].tolist(), **fields})
    assert response.status_code == 200, response.text
    return response.json()


@pytest.fixture(scope="module")
def fitted(sqlite_server):
    api, x = sqlite_server.api, np.arange(7.0)
    path = create(api, inputs=["t"], outputs=["y"])
    add(api, path, np.c_[x], np.sin(x))
    plain = {"output_transform": "none", "input_transform": "none", "noise": "none"}
    fit(api, path, kernel="matern52", trend="zero", variance=4, length_scales=[1], **plain)
    return path


def test_paths_pass_through_the_runs_and_agree_at_a_repeated_point(sqlite_api, fitted):
    x = np.append(np.arange(0, 6.25, 0.25), 2.5)
    answer = samples(sqlite_api, fitted, x, count=5)
    paths = np.array(answer["outputs"]["y"])
    assert (answer["fit"], paths.shape) == (1, (5, 26))
    assert paths[:, :25:4] == pytest.approx(np.tile(np.sin(np.arange(7)), (5, 1)), abs=1e-3)
    assert paths[:, 10].tolist() == paths[:, 25].tolist()
    assert np.ptp(paths[:, 10]) > 0.01


def test_paths_have_the_served_moments_and_follow_the_seed(sqlite_api, fitted):
    x = [0.5, 0.7, 8.0]
    paths = np.array(samples(sqlite_api, fitted, x, count=20_000, seed=1)["outputs"]["y"])
    served = predict(sqlite_api, fitted, np.c_[x], include=["covariance"])["outputs"]["y"]
    std = np.array(served["std"])
    assert (paths.mean(axis=0) - served["mean"]) / std == pytest.approx(0, abs=0.03)
    assert (np.cov(paths.T) - served["covariance"]) / np.outer(std, std) == pytest.approx(
        0, abs=0.04
    )
    one, same, other = (samples(sqlite_api, fitted, x, count=2, seed=seed) for seed in (1, 1, 2))
    assert one == same != other


def test_the_fits_prior_has_not_seen_the_runs(sqlite_api, fitted):
    paths = samples(sqlite_api, fitted, [1.0], count=5000, source="prior")["outputs"]["y"]
    assert (np.mean(paths), np.std(paths)) == pytest.approx((0, 2), abs=0.1)


def test_a_prior_of_ones_own_needs_no_fit(api):
    path, x = create(api, inputs=["t"], outputs=["a", "b"]), [0.0, 1.0, 3.0]
    answer = samples(api, path, x, count=20_000, variance=3, **PRIOR)
    a, b = (np.array(paths) for paths in answer["outputs"].values())
    assert answer["fit"] is None
    assert np.cov(a.T) == pytest.approx(3 * Matern(2.0, nu=1.5)(np.c_[x]), abs=0.1)
    assert abs(np.corrcoef(a[:, 0], b[:, 0])[0, 1]) < 0.03
    assert "fit" in problem(api.post(f"{path}/samples", json={"x": [[0]], "count": 1}), 409)


def test_a_large_request_runs_on_the_workers(sqlite_api, fitted):
    body = {"x": np.c_[np.linspace(0, 6, 601)].tolist(), "count": 2}
    pending = sqlite_api.post(f"{fitted}/samples?wait=0", json=body)
    assert pending.status_code == 202
    answer = sqlite_api.get(pending.headers["Location"]).json()
    assert answer["fit"] == 1
    assert answer["outputs"]["y"][0][::100] == pytest.approx(np.sin(np.arange(7)), abs=1e-3)


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"x": [[1, 2]]}, 422, "x[0] has 2 values"),
        ({"count": 0}, 422, "count"),
        ({"source": "prior", "kernel": "matern52"}, 422, "both kernel and length_scales"),
        (PRIOR | {"source": "posterior"}, 422, '"source": "prior"'),
        (PRIOR | {"length_scales": [1, 2]}, 422, "one for each of the 1 inputs"),
        (PRIOR | {"x": [[-1e308], [1e308]]}, 422, "x[1]"),
        ({"x": [[0]] * 2001}, 413, "2,000"),
        ({"count": 2_000_000_000}, 413, "fewer paths"),
    ],
)
def test_a_bad_request_is_told_why(sqlite_api, fitted, fields, status, words):
    response = sqlite_api.post(f"{fitted}/samples", json={"x": [[0]], "count": 1} | fields)
    assert words in problem(response, status)
