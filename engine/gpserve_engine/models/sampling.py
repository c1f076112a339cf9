"""Sample paths: functions drawn from a fitted model, or from a prior."""

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.gp.kernels import KERNELS
from gpserve_engine.models.blend import Model, bounded


def posterior_paths(model: Model, x: Floats, count: int, seed: int) -> Floats:
    """`count` draws (count, m) of the noise-free output at x (m, d), each from one component."""
    distinct, position = np.unique(bounded(x), axis=0, return_inverse=True)
    random = np.random.default_rng(seed)
    source = random.choice(len(model.components), size=count, p=model.weights)
    normals = random.standard_normal((count, len(distinct)))
    paths, means = np.empty_like(normals), []
    for k, each in enumerate(model.components):
        points = each.points(distinct)
        means.append(each.posterior.mean(points))
        root = square_root(each.scale * each.posterior.covariance(points, points))
        latent = means[-1] + normals[source == k] @ root
        paths[source == k] = each.hyperparameters.output_transform.inverse(latent)
    paths += np.outer(random.standard_normal(count), model.doubt(distinct, means))
    return model.confine(paths)[:, position]


def model_prior_paths(model: Model, x: Floats, count: int, seed: int) -> Floats:
    """Draws (count, m) from the heaviest component's prior, about its fitted trend."""
    component = model.components[0]
    hyper, posterior, points = (
        component.hyperparameters,
        component.posterior,
        component.points(bounded(x)),
    )
    trend = posterior.basis.at(points) @ posterior.coefficients
    deviations = hyper.variance**0.5 * prior_paths(hyper.kernel, points, count, seed)
    return hyper.output_transform.inverse(trend + deviations)


def prior_paths(kernel: str, points: Floats, count: int, seed: int) -> Floats:
    """Draws (count, m) with mean 0 and variance 1, at points (m, d) over their length scales.

    One seed gives every kernel the same random numbers, so their paths can be compared.
    """
    distinct, position = np.unique(points, axis=0, return_inverse=True)
    normals = np.random.default_rng(seed).standard_normal((count, len(distinct)))
    return (normals @ square_root(KERNELS[kernel].cross(distinct, distinct)))[:, position]


def square_root(covariance: Floats) -> Floats:
    """The symmetric root. Unlike Cholesky's it needs no jitter where the covariance is singular."""
    values, vectors = np.linalg.eigh(covariance)
    root: Floats = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    return root
