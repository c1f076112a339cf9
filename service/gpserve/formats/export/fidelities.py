"""The prediction of a model of several fidelities. A correction's p samples have a row each."""

from collections.abc import Callable
from math import pi

import numpy as np

from gpserve.formats.export.blend import indicators, pooled, transformed_inputs, transformed_moments
from gpserve.formats.export.correlations import PROFILES
from gpserve.formats.export.graph import Array, Moments, add_up, joined, where
from gpserve_engine.gp.correction import LEAST_VARIANCE, Correction, Terms
from gpserve_engine.gp.kernels import FAR, matern52, squared_exponential
from gpserve_engine.gp.posterior import NUGGET
from gpserve_engine.gp.transforms import FAR_REACH, Log
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.fidelities.coordinates import LEVEL, RADIUS, Coordinates
from gpserve_engine.models.fidelities.link import RETREAT, Link, Scale
from gpserve_engine.models.fidelities.model import Multifidelity


def predict_levels(
    model: Multifidelity, x: Array, predict: Callable[[Emulator, Array], Moments]
) -> Moments:
    """`Multifidelity.summarise`: the mean and the std. `predict` gives those of its parts."""
    source = model.source
    cheap = predict(source.signal, where(source.ignored, source.model.runs.x[0], x))
    coordinates = _coordinates(model.coordinates, x)
    parts = [
        ((1 - model.share_alone) * each.weight, *_link(model, each, least, coordinates, cheap))
        for each, least in zip(model.links, model.resolutions, strict=True)
    ]
    if model.alone:
        mean, std = predict(model.alone, x)
        parts.append((model.share_alone, mean, std.square()))
    mean, variance = pooled(parts)
    return mean, variance.sqrt()


def _coordinates(coordinates: Coordinates, x: Array) -> Array:
    """`Coordinates.at`."""
    unit = (transformed_inputs(coordinates.inputs, x) - coordinates.centre) / coordinates.widths
    columns = []
    for j, each in enumerate(coordinates.types):
        value = (x if each.levels or each.period else unit).take(j)
        if each.levels:
            value = indicators(value, np.arange(len(each.levels))) * LEVEL
        elif each.period:
            value = (value * (2 * pi / each.period) + np.array([0, pi / 2])).sin() * RADIUS
        columns.append(value)
    return joined(columns).clip(-FAR, FAR) * coordinates.rates[coordinates.owners]


def _link(
    model: Multifidelity, link: Link, resolution: float, coordinates: Array, cheap: Moments
) -> Moments:
    """One link's part of `Multifidelity.combine`: the mean and the variance."""
    u, error = _scaled(link.form.cheap, *cheap)
    means, variances = _moments(link.correction, coordinates, u, error)
    shares, dear = link.shares[:, None], link.form.dear
    mean = (means * shares).sum(0)
    variance = ((variances + (means - mean).square()) * shares).sum(0)
    variance = _calibrated(link, (coordinates, u, error), variance, model.inflation)
    variance = variance.at_least(error.at_most(resolution).square())
    std = (variance + model.link_noise(link) ** 2).sqrt()
    latent = (u * link.form.base + mean) * dear.unit + dear.centre
    mean = transformed_moments(dear.transform, *_tamed(link, latent, std * dear.unit))[0]
    return mean, transformed_moments(dear.transform, latent, std * dear.unit)[1]


def _tamed(link: Link, latent: Array, std: Array) -> Moments:
    """`Link._tamed`."""
    if not isinstance(log := link.form.dear.transform, Log):
        return latent, std
    doubt = (std - link.tame_std).at_least(0)
    beyond = (latent * log.sign - np.log(log.far / FAR_REACH)).at_least(0)
    return latent - beyond.at_most(doubt * RETREAT) * log.sign, std.at_most(link.tame_std)


def _calibrated(
    link: Link, sites: tuple[Array, Array, Array], variance: Array, inflation: float
) -> Array:
    """`Link.calibrated` and `Link.passed_variance`."""
    coordinates, u, error = sites
    assumed = (error * link.typical(link.correction.terms.gain)).square()
    high, low = (_moments(link.few, coordinates, each, error)[0] for each in (u + error, u - error))
    rises = (high - low) / 2 + error * link.form.base
    secant = rises.square().sum(0) / len(link.few.terms)
    excess = (secant - assumed * inflation**2).at_least(0)
    return variance * inflation**2 + variance / assumed.at_least(variance) * excess


def _scaled(scale: Scale, mean: Array, std: Array) -> Moments:
    """`Form.sites`, with `Log.forward` and its slope."""
    if isinstance(log := scale.transform, Log):
        distance = ((mean - log.origin) * log.sign).at_least(0)
        knee = distance.clip(log.near, log.far)
        mean, std = (knee.log() + (distance - knee) / knee) * log.sign, std / knee
    u = (mean - scale.centre) / scale.unit
    return u.clip(-FAR, FAR), (std / scale.unit).at_most(FAR)


def _moments(correction: Correction, coordinates: Array, u: Array, error: Array) -> Moments:
    """`Correction.moments` and `Terms.covariance`, each (p, 1)."""
    runs, terms = correction.sites, correction.terms
    gaps = (coordinates - runs.coordinates).square()  # (n, D)
    squared, products = (gaps @ terms.rates.T).T, u * runs.cheap
    joint = squared * terms.damping + (u - runs.cheap).square() * terms.cheap_rate
    cross = [
        _profile(terms, joint) * terms.nonlinear,
        _profile(terms, squared)
        * ((products * terms.varying_square + terms.varying) * products + terms.additive),
        (coordinates * terms.linear) @ runs.coordinates.T,
        (products * terms.square + terms.slope) * products + terms.offset,
        PROFILES[matern52](gaps.sum().T) * (error * runs.error * terms.gain + terms.scatter),
    ]
    prior = u.square() * (terms.varying + terms.slope) + error.square() * terms.gain
    prior += terms.nonlinear + terms.additive + terms.offset + terms.scatter
    prior += u.square().square() * (terms.varying_square + terms.square)
    prior += coordinates.square() @ terms.linear[:, :, None]
    explained = add_up(cross) @ correction.whitener.mT
    variances = (prior - explained.square().sum()).at_least(0) + (prior * NUGGET + LEAST_VARIANCE)
    return explained @ correction.whitened, variances


def _profile(terms: Terms, squared: Array) -> Array:
    smooth, rough = (PROFILES[each](squared) for each in (squared_exponential, matern52))
    return where(terms.is_smooth, smooth, rough)
