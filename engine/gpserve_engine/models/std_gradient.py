"""The gradient of a model's standard deviation."""

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.models.blend import Model

_STEP = 1e-7  # of each input's range


def std_gradient(model: Model, point: Floats) -> Floats:
    """The gradient (d,) of `Model.predict`'s std at one point (d,).

    A posterior's variance is a small difference of large terms, so differences of it are mostly
    round-off. Each posterior is therefore replaced by its exact tangent. What follows it, the
    transforms and the blend, is well conditioned, and central differences serve.
    """
    width = model.domain.upper - model.domain.lower
    steps = np.maximum(_STEP * np.where(width > 0, width, 1), 1e-12 * np.abs(point))
    above, below = point + np.diag(steps), point - np.diag(steps)
    around, here = np.vstack([above, below]), point[None, :]
    latents = []
    for each in model.components:
        centre = each.points(here)
        offsets = each.points(around) - centre
        mean, variance = each.latent(here)
        mean_slope = each.posterior.mean_gradient(centre)[0]
        variance_slope = each.scale * each.posterior.variance_gradient(centre)[0] * (variance > 0)
        latents.append((mean + offsets @ mean_slope, np.abs(variance + offsets @ variance_slope)))
    std_above, std_below = np.split(model.blend(around, latents, 0.95, include_noise=True).std, 2)
    gradient: Floats = (std_above - std_below) / (above - below).diagonal()
    return gradient
