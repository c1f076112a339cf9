"""The beam's curve, gradients and meshes, over HTTP."""

import re
from pathlib import Path

import numpy as np
import pytest

from gpserve_engine.data import beam

PATH = "/v1/benchmarks/beam/evaluate"
X = [[0.0, 0.0], [1.0, -0.5]]


def test_only_what_is_asked_for_is_added(sqlite_api):
    plain = sqlite_api.post(PATH, json={"x": X}).json()
    assert (list(plain), len(plain["outputs"])) == (["outputs"], 3)

    body = {"x": X, "elements": 4, "include": ["deflection", "gradient"]}
    answer = sqlite_api.post(PATH, json=body).json()
    tips = answer["outputs"]["tip_deflection"]
    assert tips == pytest.approx(plain["outputs"]["tip_deflection"], rel=0.05)
    assert tips[1] != pytest.approx(plain["outputs"]["tip_deflection"][1], rel=1e-4)
    assert [curve[-1] for curve in answer["outputs"]["deflection"]] == pytest.approx(tips)
    assert answer["positions"] == pytest.approx(np.linspace(0, 100, 41))
    for name, gradient in beam.gradients(np.array(X), 4).items():
        assert answer["gradients"][name] == pytest.approx(gradient)


@pytest.mark.parametrize("elements", [0, 1001, 2.5])
def test_a_mesh_that_cannot_be_run_is_refused(sqlite_api, elements):
    answer = sqlite_api.post(PATH, json={"x": X, "elements": elements})
    assert (answer.status_code, "elements" in answer.json()["detail"]) == (422, True)


def test_the_manuals_example_of_gradients_works_as_typed(sqlite_server, monkeypatch, capsys):
    page = (Path(__file__).parents[3] / "docs/gradients.md").read_text(encoding="utf-8")
    monkeypatch.setenv("GPSERVE_URL", sqlite_server.url)

    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], {})

    explanation, numbers = capsys.readouterr().out.splitlines()
    predicted, true = np.array(re.findall(r"[\d.]+", numbers), float).reshape(2, 3)
    assert "uses the gradients of 12 runs" in explanation
    assert predicted == pytest.approx(true, rel=5e-3)
