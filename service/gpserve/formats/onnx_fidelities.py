"""The prediction of a model of several fidelities, as nodes of an ONNX graph.

Each function mirrors the one of the engine that its docstring names. Values for each point are
columns (m, 1), and those for each sample of a correction have the shape (p, m, ...).
"""

from collections.abc import Callable
from math import pi

import numpy as np

from gpserve.formats.onnx_blend import PROFILES, transformed_inputs, transformed_moments
from gpserve.formats.onnx_graph import Tensor, add_up, side_by_side
from gpserve_engine.arrays import Floats
from gpserve_engine.gp.correction import LEAST_VARIANCE, Correction, Terms
from gpserve_engine.gp.kernels import FAR, matern52, squared_exponential
from gpserve_engine.gp.posterior import NUGGET
from gpserve_engine.gp.transforms import FAR_REACH, Log
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.fidelities.coordinates import LEVEL, RADIUS, Coordinates
from gpserve_engine.models.fidelities.link import RETREAT, Link, Scale
from gpserve_engine.models.fidelities.model import Multifidelity

Moments = tuple[Tensor, Tensor]


def link_bytes(model: Multifidelity) -> int:
    rows, columns = len(model.runs), len(model.coordinates.owners)
    samples = model.samples + 2 * sum(len(each.few.terms) for each in model.links)
    values = samples * (rows * (rows + 1) + 4 * columns + 30)
    return 8 * values + len(model.links) * (48 * rows * (columns + 2) + 50_000) + 1_000 * columns


def predict_levels(
    model: Multifidelity, x: Tensor, predict: Callable[[Emulator, Tensor], Moments]
) -> Moments:
    """`Multifidelity.summarise`: the mean and the std. `predict` gives those of its parts."""
    source = model.source
    cheap = predict(source.signal, x.graph.op("Where", source.ignored, source.model.runs.x[0], x))
    coordinates = _coordinates(model.coordinates, x)
    parts = [
        ((1 - model.share_alone) * each.weight, *_link(model, each, coordinates, cheap))
        for each in model.links
    ]
    if model.alone:
        mean, std = predict(model.alone, x)
        parts.append((model.share_alone, mean, std.square()))
    mean = add_up([own * weight for weight, own, _ in parts])
    terms = [(variance + (own - mean).square()) * weight for weight, own, variance in parts]
    return mean, add_up(terms).sqrt()


def _coordinates(coordinates: Coordinates, x: Tensor) -> Tensor:
    """`Coordinates.at`."""
    unit = (transformed_inputs(coordinates.inputs, x) - coordinates.centre) / coordinates.widths
    columns = []
    for j, each in enumerate(coordinates.types):
        value = (x if each.levels or each.period else unit).op("Gather", [j], axis=1)
        if each.levels:
            distance = (value - np.arange(len(each.levels), dtype=float)).abs()
            value = x.graph.op("Where", distance.op("Less", 0.5), LEVEL, 0.0)
        elif each.period:
            value = (value * (2 * pi / each.period) + np.array([0, pi / 2])).op("Sin") * RADIUS
        columns.append(value)
    return side_by_side(columns).clip(-FAR, FAR) * coordinates.rates[coordinates.owners]


def _link(model: Multifidelity, link: Link, coordinates: Tensor, cheap: Moments) -> Moments:
    """One link's part of `Multifidelity.combine`: the mean and the variance."""
    u, error = _scaled(link.form.cheap, *cheap)
    means, variances = _moments(link.correction, coordinates, u, error)
    shares, dear = link.shares[:, None, None], link.form.dear
    mean = (means * shares).sum(0, keep=False)
    variance = ((variances + (means - mean).square()) * shares).sum(0, keep=False)
    variance = _calibrated(link, (coordinates, u, error), variance, model.inflation)
    std = (variance + model.link_noise(link) ** 2).sqrt()
    # In the link's unit, since a runtime drops a term that is 0 in single precision.
    latent = (u * link.form.base + mean + dear.centre / dear.unit) * dear.unit
    mean = transformed_moments(dear.transform, *_tamed(link, latent, std * dear.unit))[0]
    return mean, transformed_moments(dear.transform, latent, std * dear.unit)[1]


def _tamed(link: Link, latent: Tensor, std: Tensor) -> Moments:
    """`Link._tamed`."""
    if not isinstance(log := link.form.dear.transform, Log):
        return latent, std
    doubt = (std - link.tame_std).at_least(0)
    beyond = (latent * log.sign - np.log(log.far / FAR_REACH)).at_least(0)
    return latent - beyond.at_most(doubt * RETREAT) * log.sign, std.at_most(link.tame_std)


def _calibrated(
    link: Link, sites: tuple[Tensor, Tensor, Tensor], variance: Tensor, inflation: float
) -> Tensor:
    """`Link.calibrated` and `Link.passed_variance`."""
    coordinates, u, error = sites
    assumed = (error * link.typical(link.correction.terms.gain)).square()
    high, low = (_moments(link.few, coordinates, each, error)[0] for each in (u + error, u - error))
    rises = (high - low) / 2 + error * link.form.base
    secant = rises.square().sum(0, keep=False) / len(link.few.terms)
    excess = (secant - assumed * inflation**2).at_least(0)
    return variance * inflation**2 + variance / assumed.at_least(variance) * excess


def _scaled(scale: Scale, mean: Tensor, std: Tensor) -> Moments:
    """`Form.sites`, with `Log.forward` and its slope."""
    if isinstance(log := scale.transform, Log):
        distance = ((mean - log.origin) * log.sign).at_least(0)
        knee = distance.clip(log.near, log.far)
        mean, std = (knee.log() + (distance - knee) / knee) * log.sign, std / knee
    u = mean / scale.unit - scale.centre / scale.unit
    return u.clip(-FAR, FAR), (std / scale.unit).at_most(FAR)


def _moments(correction: Correction, coordinates: Tensor, u: Tensor, error: Tensor) -> Moments:
    """`Correction.moments` and `Terms.covariance`, each (p, m, 1)."""
    runs, terms = correction.sites, correction.terms
    t = {name: values[:, :, None] for name, values in vars(terms).items()}
    gaps = (coordinates.op("Unsqueeze", [1]) - runs.coordinates).square()  # (m, n, D)
    squared = (gaps @ terms.rates.T).op("Transpose", perm=[2, 0, 1])
    nearness, products = PROFILES[matern52](gaps.sum(2, keep=False)), u * runs.cheap
    joint = squared * t["damping"] + (u - runs.cheap).square() * t["cheap_rate"]
    cross = [
        _profile(terms, joint) * t["nonlinear"],
        _profile(terms, squared)
        * ((products * t["varying_square"] + t["varying"]) * products + t["additive"]),
        (coordinates * t["linear"].mT) @ runs.coordinates.T,
        (products * t["square"] + t["slope"]) * products + t["offset"],
        nearness * (error * runs.error * t["gain"] + t["scatter"]),
    ]
    level: Floats = t["nonlinear"] + t["additive"] + t["offset"] + t["scatter"]
    prior = u.square() * (t["varying"] + t["slope"]) + error.square() * t["gain"] + level
    prior += u.square().square() * (t["varying_square"] + t["square"])
    prior += coordinates.square() @ t["linear"]
    explained = add_up(cross) @ correction.whitener.mT
    variances = (prior - explained.square().sum(2)).at_least(0) + (prior * NUGGET + LEAST_VARIANCE)
    return explained @ correction.whitened, variances


def _profile(terms: Terms, squared: Tensor) -> Tensor:
    smooth, rough = (PROFILES[each](squared) for each in (squared_exponential, matern52))
    return squared.graph.op("Where", terms.is_smooth[:, :, None] > 0, smooth, rough)
