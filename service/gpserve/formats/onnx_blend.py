"""A blend's prediction, as nodes of an ONNX graph.

Each function mirrors the one of the engine that its docstring names, and a test holds the two
together. Values for each point are columns (m, 1).
"""

from collections.abc import Callable
from dataclasses import replace
from math import log, sqrt

import numpy as np
from scipy.linalg import lapack, solve_triangular

from gpserve.formats.onnx_gradients import correlations
from gpserve.formats.onnx_graph import Tensor, add_up, side_by_side
from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.gp import kernels, moments
from gpserve_engine.gp.component import Component, Hyperparameters
from gpserve_engine.gp.enhanced import EnhancedPosterior
from gpserve_engine.gp.posterior import Factor, Posterior, factorise
from gpserve_engine.gp.transforms import FAR_REACH, InputTransforms, Log, Transform
from gpserve_engine.models.blend import Blend

_PANEL = 256  # columns of the triangular factor that are stored together


def blend_bytes(model: Blend) -> int:
    rows, inputs = model.size, max(len(each.posterior.points.T) for each in model.components)
    values = rows * (min(rows, (rows + _PANEL) // 2 + 1) + 2 * inputs + 2) + (inputs + 9) ** 2
    return int(len(model.components) * (8 * values + 15_000))


def predict_blend(model: Blend, x: Tensor) -> tuple[Tensor, Tensor]:
    """`Blend.summarise`: the mean and the std."""
    latents = [_latent(each, x) for each in model.components]
    each_moments = [
        (each.weight, *transformed_moments(each.hyperparameters.output_transform, *latent))
        for each, latent in zip(model.components, latents, strict=True)
    ]
    mean = add_up([own * weight for weight, own, _ in each_moments])
    terms = [(variance + (own - mean).square()) * weight for weight, own, variance in each_moments]
    if model.is_calibrated and not model.is_branch:
        terms.append(_extrapolation_std(model, x, [z for z, _ in latents]).square())
    return mean, add_up(terms).sqrt()


def predict_columns(component: Component, x: Tensor) -> Tensor:
    """`Component.mean` (m, k), for a posterior with k columns of weights and no transform."""
    posterior, points = component.posterior, _points(component, x)
    means = _correlation(posterior, points) @ posterior.weights
    if posterior.basis.constant:
        means += _trend(posterior, points, posterior.coefficients)
    return means


def _extrapolation_std(model: Blend, x: Tensor, latent_means: list[Tensor]) -> Tensor:
    """`Blend._extrapolation_std`, with its parts in `Support` and `Log`."""
    support = model.support
    below = (support.trusted_lower - x).at_least(0) * support.std_below
    above = (x - support.trusted_upper).at_least(0) * support.std_above
    std = by_distance = (below + above).sum(1)
    for each, mean in zip(model.components, latent_means, strict=True):
        transform = each.hyperparameters.output_transform
        if isinstance(transform, Log) and not transform.declared:
            knee, beyond = _split(transform, mean)
            beyond = beyond.at_most(10)
            departure = knee.exp() * (beyond.exp() - 1 - beyond)
            magnification = (knee.exp() * (FAR_REACH / transform.far)).at_least(1)
            std += (departure + by_distance * (magnification - 1)) * each.weight
    return std.at_most(1e150)


def _latent(component: Component, x: Tensor) -> tuple[Tensor, Tensor]:
    """`Component.latent`, but with the std of a new evaluation in place of the variance."""
    mean, variance = _posterior_moments(component.posterior, _points(component, x))
    # In units of the process, since a runtime drops a term that is 0 in single precision.
    variance += component.white_variance(True) / component.scale
    return mean, variance.sqrt() * sqrt(component.scale)


def _points(component: Component, x: Tensor) -> Tensor:
    """`Component.points`."""
    hyper = component.hyperparameters
    centred = _embedded(hyper, transformed_inputs(hyper.inputs, x) - component.centre)
    return (centred / hyper.length_scales[hyper.owners]).clip(-kernels.FAR, kernels.FAR)


def transformed_inputs(logs: InputTransforms, x: Tensor) -> Tensor:
    """`InputTransforms.forward`."""
    if not logs.any_log:
        return x
    past = (x - logs.origin) * logs.sign - logs.near
    rise = ((past.op("Abs") + logs.near).log() - logs.log_near) * past.op("Sign")
    return x.graph.op("Where", logs.is_log, (rise + logs.log_near) * logs.sign, x)


def _embedded(hyper: Hyperparameters, x: Tensor) -> Tensor:
    """`Embedding.extend` and `Features.at`."""
    if hyper.embedding is None:
        return x
    features = hyper.embedding.features
    values = x.op("Gather", features.inputs.tolist(), axis=1)
    sines = (values / features.radii + features.phases).op("Sin") * features.radii
    indicators = (0.5 - (values - features.levels).abs()).op("Sign").at_least(0)
    axes = x.graph.op("Where", features.levels < 0, sines, indicators) @ hyper.embedding.loadings
    return side_by_side([x * features.on_a_line(len(hyper.length_scales)).astype(float), axes])


def _pivoted(posterior: Posterior) -> tuple[Indices, Factor]:
    """An order of K's rows with each next that the earlier ones say least about, and that factor.

    ONNX has no triangular solve, and a product with L^-1 has errors as large as the nugget. In this
    order the large rows of L^-1 meet only small parts of the variance, and the errors vanish.
    """
    matrix = posterior.matrix()
    matrix[np.diag_indices_from(matrix)] += posterior.diagonal
    order = lapack.dpstrf(matrix.T, lower=True, overwrite_a=True)[1] - 1
    design, diagonal = posterior.design()[order], posterior.diagonal[order]
    return order, factorise(lambda: posterior.matrix(order), design, diagonal)[0]


def _posterior_moments(posterior: Posterior, points: Tensor) -> tuple[Tensor, Tensor]:
    """`Posterior.moments`. The variance needs L^-1: with K^-1 it would be all round-off."""
    order, factor = _pivoted(posterior)
    if isinstance(posterior, EnhancedPosterior):
        profile = PROFILES[posterior.kernel.profile]
        cross = correlations(posterior, points, profile).op("Gather", order.tolist(), axis=1)
    else:
        cross = _correlation(replace(posterior, points=posterior.points[order]), points)
    rows, panels, weights = len(order), [], posterior.weights[order]
    for start in range(0, rows, _PANEL):
        stop = min(start + _PANEL, rows)
        unit = np.eye(stop, stop - start, -start)
        inverse = solve_triangular(factor.lower[:stop, :stop], unit, lower=True, trans="T")
        panels.append(cross.slice(1, [stop]) @ inverse)
    explained = side_by_side(panels)
    mean, variance = _weighted_sum(cross, weights), 1 - explained.square().sum(1)
    if posterior.basis.constant:
        trend = _trend(posterior, points, np.column_stack([posterior.coefficients, factor.unmix]))
        unknown = trend.op("Slice", [1], [len(posterior.basis) + 1], [1]) - explained @ factor.span
        mean, variance = mean + trend.slice(1, [1]), variance + unknown.square().sum(1)
    return mean, variance.at_least(0)


def _weighted_sum(cross: Tensor, weights: Floats) -> Tensor:
    """cross @ weights. The terms can be 1e10 times their sum, so the sum is compensated.

    Adding and removing a large number rounds each term to a grid on which addition is exact.
    """
    terms, large = cross * weights, 4 * float(np.abs(weights).sum())
    coarse = (terms + large) - large
    return coarse.sum(1) + (terms - coarse).sum(1)


def _trend(posterior: Posterior, points: Tensor, matrix: Floats) -> Tensor:
    """`Basis.at`, times a matrix with a row for each of the basis's functions."""
    slopes = np.zeros((posterior.points.shape[1], matrix.shape[1]))
    slopes[posterior.basis.columns] = matrix[1:]
    return points @ slopes + matrix[:1]


def _correlation(posterior: Posterior, points: Tensor) -> Tensor:
    """`Kernel.correlation`, from differences: a^2 - 2ab + b^2 would lose close points' digits."""
    kernel = posterior.kernel
    by_input = points.op("Transpose").op("Unsqueeze", [2])
    squared = (by_input - posterior.points.T[:, None, :]).square()  # (d, m, n)
    if isinstance(kernel, kernels.Radial):
        return PROFILES[kernel.profile](squared.sum(0, keep=False))
    assert isinstance(kernel, kernels.Product)
    factors = PROFILES[kernel.profile](squared)
    if kernel.floor:
        factors = factors * (1 - kernel.floor) + kernel.floor
    return factors.op("ReduceProd", axes=[0], keepdims=0)


def _decay(exponent: Tensor) -> Tensor:
    return exponent.at_least(-100).exp()


def _matern52(squared: Tensor) -> Tensor:
    distance = squared.sqrt()
    return (squared * (5 / 3) + (distance * sqrt(5) + 1)) * _decay(distance * -sqrt(5))


def _matern32(squared: Tensor) -> Tensor:
    distance = squared.sqrt()
    return (distance * sqrt(3) + 1) * _decay(distance * -sqrt(3))


PROFILES: dict[kernels.Profile, Callable[[Tensor], Tensor]] = {
    kernels.squared_exponential: lambda squared: _decay(squared * -0.5),
    kernels.matern52: _matern52,
    kernels.matern32: _matern32,
}


def transformed_moments(transform: Transform, mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
    """`moments.summary`."""
    if not isinstance(transform, Log):
        return mean, std.square()
    values = log_inverse(transform, mean + std * moments.NODES)
    expectation = (values * moments.WEIGHTS).sum(1)
    return expectation, ((values - expectation).square() * moments.WEIGHTS).sum(1)


def log_inverse(transform: Log, latent: Tensor) -> Tensor:
    """`Log.inverse`."""
    knee, beyond = _split(transform, latent)
    return knee.exp() * (beyond + 1) * transform.sign + transform.origin


def _split(transform: Log, latent: Tensor) -> tuple[Tensor, Tensor]:
    log_distance = latent * transform.sign
    knee = log_distance.clip(log(transform.near), log(transform.far))
    return knee, log_distance - knee
