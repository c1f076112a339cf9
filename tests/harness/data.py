"""The requests that most tests begin with."""

import uuid

import numpy as np

from gpserve_engine.data import beam

TUTORIAL_OPTIONS = {
    "kernel": "matern52",
    "trend": "zero",
    "output_transform": "none",
    "input_transform": "none",
    "noise": "none",
    "variance": 1.0,
    "nugget": 1e-6,
    "length_scale_bounds": [0.1, 10],
    "calibrate": False,
}


def beam_rows(seed=42, count=80, outputs=("tip_deflection",)):
    """x and y of the beam. The defaults give the tutorial's training rows."""
    x = beam.tutorial_points(seed, count)
    results = beam.evaluate(x)
    return x, np.column_stack([results[output] for output in outputs])


def create(api, inputs=("xi1", "xi2", "xi3"), outputs=("tip_deflection",), name=None):
    """Make a surrogate, by default under a new name, and return its path."""

    def declared(variables):
        return [each if isinstance(each, dict) else {"name": each} for each in variables]

    name = name or f"s-{uuid.uuid4().hex[:12]}"
    definition = {"name": name, "inputs": declared(inputs), "outputs": declared(outputs)}
    return _checked(api.post("/v1/surrogates", json=definition), 201).headers["Location"]


def add(api, path, x, y, split="train", **fields):
    """Store rows. NaN in y is sent as null."""
    y = np.asarray(y, dtype=float).reshape(len(x), -1)
    body = {"x": np.asarray(x).tolist(), "y": np.where(np.isnan(y), None, y).tolist(), **fields}
    return _checked(api.post(f"{path}/evaluations?split={split}", json=body), 201).json()


def fit(api, path, **options):
    """Fit, wait, and return the fit, which must have succeeded."""
    ended = _checked(api.post(f"{path}/fits?wait=120", json=options), 202).json()
    assert ended["state"] == "succeeded", ended
    return ended


def start_slow_fit(api, outputs=200, **options):
    """Start a fit that takes a while for each output. With 200, no test will see it end.

    Returns the surrogate's path. The fit is its first.
    """
    x = np.random.default_rng(0).uniform(size=(100, 3))
    path = create(api, outputs=[f"y{k}" for k in range(outputs)])
    add(api, path, x, np.sin(x @ np.random.default_rng(1).uniform(1, 4, size=(3, outputs))))
    _checked(api.post(f"{path}/fits", json={"restarts": 10, **options}), 202)
    return path


def predict(api, path, x, fit=None, **options):
    body = {"x": np.asarray(x).tolist(), **options}
    params = {} if fit is None else {"fit": fit}
    return _checked(api.post(f"{path}/predict", json=body, params=params), 200).json()


def problem(response, status):
    """The detail of an answer that must be a problem with this status."""
    assert _checked(response, status).headers["Content-Type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


def _checked(response, status):
    assert response.status_code == status, f"{response.status_code}: {response.text[:2000]}"
    return response
