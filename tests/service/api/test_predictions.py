import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from gpserve.schemas.predictions import Predictions
from harness import add, beam_rows, create, fit, predict, problem

BEAM = "/v1/surrogates/beam"
POINTS = beam_rows(123, 6)[0]


def tip(api, x, path=BEAM, **options):
    answer = predict(api, path, x, **options)["outputs"]["tip_deflection"]
    return {quantity: np.array(values) for quantity, values in answer.items()}


def test_every_quantity_served_agrees_with_scikit_learn(api):
    path, (x, y), scales = create(api), beam_rows(count=25), [1.0, 2.0, 3.0]
    add(api, path, x, y)
    plain = {"trend": "zero", "output_transform": "none", "input_transform": "none"}
    fixed = {"variance": 4.0, "length_scales": scales, "noise": 0.1, "nugget": 0}
    fit(api, path, kernel="matern52", calibrate=False, **plain, **fixed)
    oracle = GaussianProcessRegressor(4.0 * Matern(scales, nu=2.5), alpha=0.01, optimizer=None)
    mean, covariance = oracle.fit(x, y[:, 0]).predict(POINTS, return_cov=True)
    std = np.sqrt(np.diag(covariance))
    slopes = [
        (oracle.predict(POINTS + h) - oracle.predict(POINTS - h)) / 2e-5 for h in 1e-5 * np.eye(3)
    ]

    include = ["gradient", "covariance"]
    answer = tip(api, POINTS, path, level=0.8, include_noise=False, include=include)

    assert answer["mean"] == pytest.approx(mean, abs=1e-8)
    assert answer["std"] == pytest.approx(std, abs=1e-8)
    assert answer["lower"] == pytest.approx(norm.ppf(0.1, mean, std), abs=1e-8)
    assert answer["upper"] == pytest.approx(norm.ppf(0.9, mean, std), abs=1e-8)
    assert answer["covariance"] == pytest.approx(covariance, abs=1e-8)
    assert answer["gradient"] == pytest.approx(np.transpose(slopes), abs=1e-6)
    assert tip(api, POINTS, path)["std"] == pytest.approx(np.hypot(std, 0.1), abs=1e-8)


def test_mean_only_gives_the_same_mean_and_nothing_else(api):
    answer = tip(api, POINTS, mean_only=True)

    assert list(answer) == ["mean"]
    assert answer["mean"] == pytest.approx(tip(api, POINTS)["mean"], rel=1e-9)


@pytest.mark.parametrize("x", [[[0.5, -1.0, 0.2]], [{"xi3": 0.2, "xi1": 0.5, "xi2": -1}], [[1]]])
def test_the_shortcut_and_the_route_answer_alike(api, x):
    direct = api.post(f"{BEAM}/predict?fit=1", json={"x": x})

    routed = api.post(f"{BEAM}/predict?fit=01", json={"x": x})

    assert (routed.status_code, routed.content) == (direct.status_code, direct.content)
    assert dict(routed.headers).keys() == dict(direct.headers).keys()


def test_a_point_among_a_hundred_thousand_gets_the_answer_it_gets_alone(sqlite_api):
    x = np.random.default_rng(0).normal(size=(100_000, 3))

    together = tip(sqlite_api, x, include=["gradient"])

    assert together["gradient"].shape == (100_000, 3)
    for row in (0, 16_666, 50_000, 99_999):
        alone = tip(sqlite_api, x[row : row + 1], include=["gradient"])
        for quantity in ("mean", "upper", "gradient"):
            assert together[quantity][row] == pytest.approx(alone[quantity][0], rel=1e-5)


def test_a_point_outside_the_data_is_flagged_and_never_gives_nan(api):
    assert predict(api, BEAM, [[0, 0, 0], [0, 9, 0]])["extrapolated"] == [False, True]
    for far in (1e10, 1e155, -1e308):
        answer = api.post(f"{BEAM}/predict", json={"x": [[0, 0, 0], [far, 0, 0]]})
        assert "null" not in answer.text
        assert answer.status_code == 200 or "x[1]" in problem(answer, 422)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ('{"x": [[0, 0]]}', "x[0]"),
        ('{"x": [[0, 0, NaN]]}', "'xi3'"),
        ('{"x": [0, 0, 0]}', "x[0]"),
        ('{"x": []}', "x"),
        ('{"x": [[0, 0, 0]], "level": 95}', "level"),
        ('{"x": [[0, 0, 0]], "include": ["hessian"]}', "include[0]"),
        ('{"x": [[0, 0, 0]], "mean_only": true, "include": ["covariance"]}', "mean_only"),
        ('{"x": [[0, 0, 0]], "levels": 0.9}', "levels"),
        ("[[0, 0, 0]]", "JSON object"),
    ],
)
def test_a_bad_request_is_refused_by_name(sqlite_api, body, named):
    headers = {"Content-Type": "application/json"}
    assert named in problem(sqlite_api.post(f"{BEAM}/predict", content=body, headers=headers), 422)


FINITE = st.floats(allow_nan=False, allow_infinity=False)
OPTIONS = {
    "level": st.floats(0, 1, exclude_min=True, exclude_max=True),
    "include_noise": st.booleans(),
    "include": st.lists(st.sampled_from(["gradient", "covariance"]), unique=True),
}


# Schemathesis cannot know how long a row must be, so its predictions are all refused.
@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(
    x=st.lists(st.tuples(FINITE, FINITE, FINITE), min_size=1, max_size=3),
    options=st.fixed_dictionaries({}, optional=OPTIONS),
)
def test_any_well_formed_request_is_answered_as_documented(sqlite_server, x, options):
    answer = sqlite_server.api.post(f"{BEAM}/predict", json={"x": x, **options})

    if answer.is_error:
        assert "overflows" in problem(answer, 422)
        return
    predicted = Predictions.model_validate_json(answer.content, strict=True)
    tip = predicted.outputs["tip_deflection"]
    assert len(tip.mean) == len(predicted.extrapolated) == len(x)
    assert min(tip.std) >= 0
    assert np.all(np.less_equal(tip.lower, tip.upper))


def test_a_missing_fit_is_explained(api):
    point = {"x": [[0, 0, 0]]}
    assert "/fits" in problem(api.post(f"{create(api)}/predict", json=point), 409)
    assert "no fit 99" in problem(api.post(f"{BEAM}/predict?fit=99", json=point), 404)
    assert "fit" in problem(api.post(f"{BEAM}/predict?fit={2**63}", json=point), 422)


@pytest.mark.parametrize("x", [[[0] * 13], [[0, 0], [0]], [[1e9]], [[]]])
def test_the_beam_refuses_rows_that_it_cannot_run(sqlite_api, x):
    assert "x[" in problem(sqlite_api.post("/v1/benchmarks/beam/evaluate", json={"x": x}), 422)
