"""A default fit of each kind of model, all to three inputs."""

from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import numpy as np

from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.models.state import to_state
from harness.studies import coarse, differentiated, fitted, ladder, medium, points, smooth

X = points(70)
NOISE = np.random.default_rng(0).normal(size=70)
STAR = np.vstack([np.where(np.arange(3) == j, X[:8, :1], 0.5) for j in range(3)])
LEVELS = np.column_stack([X[:, :2], np.arange(70) % 3 / 2])


@contextmanager
def scaled_down():
    """Fits approximate above 600 runs, with few inducing points and a small pilot."""
    with (
        patch("gpserve_engine.fitting.options.EXACT_ROWS", 600),
        patch("gpserve_engine.fitting.large.fit.PILOT_ROWS", (200, 200)),
        patch("gpserve_engine.fitting.large.surface.TRIAL_POINTS", 150),
        patch("gpserve_engine.fitting.large.clusters.CLUSTER_ROWS", 60),
        patch("gpserve_engine.fitting.large.detail.SIZES", (16, 32)),
        patch.multiple(
            "gpserve_engine.models.surfaces", POINTS=(200,) * 3, SAMPLED_ROWS=200, ADDED_ROWS=(100,)
        ),
    ):
        yield


@scaled_down()
def _approximated():
    return fitted(points(700), lambda a, b, c: np.exp(np.sin(9 * a * b) + np.cos(8 * c * a)))


# By what must be found in the model's state.
EXACT_KINDS = {
    "largest": lambda: fitted(X, lambda a, b, c: np.maximum(2 * a + np.sin(5 * c), 1 + 2 * b**2)),
    "smallest": lambda: fitted(X, lambda a, b, c: np.minimum(np.exp(a + c), 1 + 3 * b + a * c)),
    "jump": lambda: fitted(X, lambda a, b, c: np.where(a + b > 1, 3 + c**2, np.sin(a + c))),
    "censored": lambda: fitted(X, lambda a, b, c: np.maximum(np.sin(3 * a) + b * c - 0.8, 0) ** 2),
    "bounded": lambda: fitted(X[:15], lambda a, b, c: np.sin(3 * a * b) ** 2, bounds=(0, 1)),
    "heteroscedastic": lambda: fitted(X, smooth(*X.T) + X[:, 0] * NOISE, noise="varying"),
    "relations": lambda: fitted(STAR, smooth),
    "gaps": lambda: fitted(LEVELS, smooth),
    "peaks": lambda: fitted(X, smooth(*X.T) + 8 * (np.arange(70) == 5)),
    "outskirts": lambda: fitted(1 + X, lambda a, b, c: a * b**2 / c),
    "squares": lambda: fitted(X, lambda a, b, c: np.tanh(12 * (a - 0.3 - 0.4 * b)) + c),
    "gradients": lambda: fit_model(differentiated(X[:10], smooth)),
    "multifidelity": lambda: fit_model(ladder((coarse, 50), (medium, 24), (smooth, 12))),
}
KINDS = EXACT_KINDS | {"two_scale": _approximated}


@cache
def example(kind):
    model = KINDS[kind]()
    assert f"'{kind}'" in repr(to_state(model))
    return model
