import numpy as np
import pytest

from gpserve.schemas.learning_curves import LearningCurves
from harness import TUTORIAL_OPTIONS, add, beam_rows, create, eventually, fit, predict, problem


def test_the_learning_curve_is_measured_on_the_workers_once(sqlite_server):
    api = sqlite_server.api
    path = create(api)
    add(api, path, *beam_rows())
    add(api, path, *beam_rows(123, 500), "test")
    fit(api, path, **TUTORIAL_OPTIONS)

    pending = api.get(f"{path}/learning-curve?wait=0")
    assert (pending.status_code, pending.headers["Retry-After"]) == (202, "1")
    eventually(lambda: api.get(pending.headers["Location"]).status_code == 200)

    answer = api.get(f"{path}/learning-curve?wait=0&target=0.01")  # another target needs no work
    curve = LearningCurves.model_validate_json(answer.content).outputs["tip_deflection"]
    assert (curve.measured_on, curve.rows[-1]) == ("test", 80)
    assert curve.errors[-1] == pytest.approx(2.3426e-2, abs=5e-7)
    add(api, path, *beam_rows(7, curve.runs_needed.value - 80))
    fit(api, path, **TUTORIAL_OPTIONS)
    x, y = beam_rows(123, 500)
    mean = predict(api, path, x)["outputs"]["tip_deflection"]["mean"]
    assert 0.005 < np.linalg.norm(mean - y[:, 0]) / np.linalg.norm(y) < 0.02

    other = api.get(f"{path}/learning-curve?wait=0&fit=1&metric=rmse").json()["outputs"]
    rms = np.sqrt(np.mean(y**2))
    assert other["tip_deflection"]["errors"] == pytest.approx(rms * np.array(curve.errors))
    assert "target" in problem(api.get(f"{path}/learning-curve?target=0"), 422)
