"""Submit, fit and predict, over HTTP."""

import numpy as np
import pytest

from harness import TUTORIAL_OPTIONS, add, beam_rows, create, fit, predict


def test_the_tutorials_options_give_the_tutorials_result(api):
    path = create(api)
    assert add(api, path, *beam_rows()) == {"added": 80, "total": 80, "first_id": 1}

    (component,) = fit(api, path, **TUTORIAL_OPTIONS)["outputs"]["tip_deflection"]["components"]
    x, y = beam_rows(123, 500)
    answer = predict(api, path, x)["outputs"]["tip_deflection"]

    assert component["length_scales"] == pytest.approx([3.14636, 3.71794, 6.33193], rel=1e-4)
    assert component["neg_log_likelihood"] == pytest.approx(179.2320, abs=1e-4)
    error = y[:, 0] - answer["mean"]
    assert np.linalg.norm(error) / np.linalg.norm(y) == pytest.approx(2.3426e-2, abs=1e-6)
    assert np.mean(np.abs(error) < 2 * np.array(answer["std"])) == 0.964
    assert (answer["mean"][0], answer["std"][0]) == pytest.approx((10.206366, 0.024958), abs=2e-6)


def test_the_demo_is_fitted_when_the_service_first_answers(api):
    answer = predict(api, "/v1/surrogates/beam", [[0, 0, 0]])

    assert answer["outputs"]["tip_deflection"]["mean"] == pytest.approx([9.16666667], rel=1e-4)
    assert api.get("/v1/surrogates/beam").json()["evaluations"] == {"train": 80, "test": 500}


def test_the_beam_route_gives_the_published_values(api):
    answer = api.post("/v1/benchmarks/beam/evaluate", json={"x": [[0, 0, 0], [1, 0, 0]]})

    assert answer.json()["outputs"] == {
        "tip_deflection": pytest.approx([9.16666667, 7.43958540]),
        "integrated_stress": pytest.approx([2500 / 3] * 2),
        "max_curvature": pytest.approx([3.27083984e-3, 2.83592669e-3]),
    }
