"""The prediction of a blend of Gaussian processes."""

from collections.abc import Sequence
from math import log

import numpy as np
from scipy.linalg import lapack

from gpserve.formats.export.correlations import correlations
from gpserve.formats.export.graph import Array, Moments, add_up, constant, joined, where
from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.gp import moments
from gpserve_engine.gp.component import Component, Hyperparameters
from gpserve_engine.gp.kernels import FAR
from gpserve_engine.gp.posterior import Factor, Posterior, factorise
from gpserve_engine.gp.transforms import FAR_REACH, InputTransforms, Log, Transform
from gpserve_engine.models.blend import Blend


def predict_blend(model: Blend, x: Array) -> Moments:
    """`Blend.summarise`: the mean and the std."""
    latents = [_latent(each, x) for each in model.components]
    mean, variance = pooled(
        [
            (each.weight, *transformed_moments(each.hyperparameters.output_transform, *latent))
            for each, latent in zip(model.components, latents, strict=True)
        ]
    )
    if model.is_calibrated and not model.is_branch:
        variance += _extrapolation_std(model, x, [z for z, _ in latents]).square()
    return mean, variance.sqrt()


def pooled(parts: Sequence[tuple[float, Array, Array]]) -> Moments:
    """The mean and the variance of a mixture, from each part's weight, mean and variance."""
    mean = add_up([own * weight for weight, own, _ in parts])
    terms = [(variance + (own - mean).square()) * weight for weight, own, variance in parts]
    return mean, add_up(terms)


def predict_columns(component: Component, x: Array) -> Array:
    """`Component.mean` (k,), for a posterior with k columns of weights and no transform."""
    posterior, point = component.posterior, _point(component, x)
    means = correlations(posterior, point, np.arange(len(posterior.weights))) @ posterior.weights
    if posterior.basis.constant:
        means += _trend(posterior, point, posterior.coefficients)
    return means


def _extrapolation_std(model: Blend, x: Array, latent_means: list[Array]) -> Array:
    """`Blend._extrapolation_std`, with its parts in `Support` and `Log`."""
    support = model.support
    below = (support.trusted_lower - x).at_least(0) * support.std_below
    above = (x - support.trusted_upper).at_least(0) * support.std_above
    std = by_distance = (below + above).sum()
    for each, mean in zip(model.components, latent_means, strict=True):
        transform = each.hyperparameters.output_transform
        if isinstance(transform, Log) and not transform.declared:
            knee, beyond = _split(transform, mean)
            beyond = beyond.at_most(10)
            departure = knee.exp() * (beyond.exp() - 1 - beyond)
            magnification = (knee.exp() * (FAR_REACH / transform.far)).at_least(1)
            std += (departure + by_distance * (magnification - 1)) * each.weight
    return std.at_most(1e150)


def _latent(component: Component, x: Array) -> Moments:
    """`Component.latent`, but with the std of a new evaluation in place of the variance."""
    mean, variance = _posterior_moments(component.posterior, _point(component, x))
    return mean, (variance * component.scale + component.white_variance(True)).sqrt()


def _point(component: Component, x: Array) -> Array:
    """`Component.points`."""
    hyper = component.hyperparameters
    centred = _embedded(hyper, transformed_inputs(hyper.inputs, x) - component.centre)
    return (centred / hyper.length_scales[hyper.owners]).clip(-FAR, FAR)


def transformed_inputs(logs: InputTransforms, x: Array) -> Array:
    """`InputTransforms.forward`."""
    if not logs.any_log:
        return x
    past = (x - logs.origin) * logs.sign - logs.near
    rise = ((past.abs() + logs.near).log() - logs.log_near) * past.sign()
    return where(logs.is_log, (rise + logs.log_near) * logs.sign, x)


def _embedded(hyper: Hyperparameters, x: Array) -> Array:
    """`Embedding.extend` and `Features.at`."""
    if hyper.embedding is None:
        return x
    features = hyper.embedding.features
    values = x.take(features.inputs)
    sines = (values / features.radii + features.phases).sin() * features.radii
    axes = where(features.levels < 0, sines, indicators(values, features.levels))
    return joined([x * features.on_a_line(x.size), axes @ hyper.embedding.loadings])


def indicators(values: Array, levels: Floats | Indices) -> Array:
    return (0.5 - (values - levels).abs()).sign().at_least(0)


def _pivoted(posterior: Posterior) -> tuple[Indices, Factor]:
    """An order of K's rows with each next that the earlier ones say least about, and that factor.

    A format with no triangular solve multiplies by L^-1, with errors as large as the nugget. In
    this order the large rows of L^-1 meet only small parts of the variance, and the errors vanish.
    """
    matrix = posterior.matrix()
    matrix[np.diag_indices_from(matrix)] += posterior.diagonal
    order = lapack.dpstrf(matrix.T, lower=True, overwrite_a=True)[1] - 1
    design, diagonal = posterior.design()[order], posterior.diagonal[order]
    return order, factorise(lambda: posterior.matrix(order), design, diagonal)[0]


def _posterior_moments(posterior: Posterior, point: Array) -> Moments:
    """`Posterior.moments`. The variance needs L: with K^-1 it would be all round-off."""
    order, factor = _pivoted(posterior)
    cross = correlations(posterior, point, order)
    mean, explained = _weighted_sum(cross, posterior.weights[order]), cross.solve(factor.lower)
    variance = 1 - explained.square().sum()
    if posterior.basis.constant:
        mean += _trend(posterior, point, posterior.coefficients[:, None])
        unknown = _trend(posterior, point, factor.unmix) - explained @ factor.span
        variance += unknown.square().sum()
    return mean, variance.at_least(0)


def _weighted_sum(cross: Array, weights: Floats) -> Array:
    """cross @ weights. The terms can be 1e10 times their sum, so the sum is compensated.

    Adding and removing a large number rounds each term to a grid on which addition is exact.
    """
    terms, large = cross * weights, 4 * float(np.abs(weights).sum())
    coarse = (terms + large) - large
    return coarse.sum() + (terms - coarse).sum()


def _trend(posterior: Posterior, point: Array, matrix: Floats) -> Array:
    """`Basis.at`, times a matrix with a row for each of the basis's functions."""
    if not len(columns := posterior.basis.columns):
        return constant(matrix)
    return point.take(columns) @ matrix[1:] + matrix[:1]


def transformed_moments(transform: Transform, mean: Array, std: Array) -> Moments:
    """`moments.summary`: the mean and the variance."""
    if not isinstance(transform, Log):
        return mean, std.square()
    return quadrature(log_inverse(transform, mean + std * moments.NODES))


def quadrature(values: Array) -> Moments:
    """The mean and the variance, from values at `moments.NODES`."""
    mean = (values * moments.WEIGHTS).sum()
    return mean, ((values - mean).square() * moments.WEIGHTS).sum()


def log_inverse(transform: Log, latent: Array) -> Array:
    """`Log.inverse`."""
    knee, beyond = _split(transform, latent)
    return knee.exp() * (beyond + 1) * transform.sign + transform.origin


def _split(transform: Log, latent: Array) -> tuple[Array, Array]:
    log_distance = latent * transform.sign
    knee = log_distance.clip(log(transform.near), log(transform.far))
    return knee, log_distance - knee
