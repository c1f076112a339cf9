"""The prediction of a field."""

import numpy as np

from gpserve.formats.export.blend import log_inverse, predict_columns
from gpserve.formats.export.composites import predict
from gpserve.formats.export.graph import Array, Moments, add_up, joined
from gpserve_engine.gp.transforms import Log
from gpserve_engine.models.alignment import (
    CUBIC,
    LINEAR,
    MOST_STRETCH,
    NODES,
    WEIGHTS,
    Alignment,
    Warp,
    columns_of,
    polynomial,
)
from gpserve_engine.models.band import Band
from gpserve_engine.models.encoding import SECANT
from gpserve_engine.models.field import LARGEST_SCORE, Field


def predict_field(field: Field, x: Array) -> Moments:
    """`Field.summary` and `Encoding.summary`: the mean and the std, each (size,)."""
    encoding, controls = field.encoding, field.encoding.controls
    means, stds = zip(*(_band(each, x) for each in field.bands), strict=True)
    means = tuple(each.clip(-LARGEST_SCORE, LARGEST_SCORE) for each in means)
    variances = [(each.at_most(LARGEST_SCORE) * field.std_factor).square() for each in stds]
    mean = joined(means[controls:]) @ field.modes + field.centre
    variance = joined(variances[controls:]) @ field.profiles + (field.truncation + field.noise)
    if encoding.has_amplitude:
        amplitude, its_variance = means[controls - 1], variances[controls - 1]
        variance = variance * (amplitude.square() + its_variance) + its_variance * mean.square()
        mean = mean * amplitude
    if encoding.alignment:
        mean, variance = _aligned(encoding.alignment, mean, variance, [*means], variances)
    std = variance.sqrt()
    if isinstance(log := encoding.transform, Log):
        high, low = (log_inverse(log, mean + std * each) for each in (SECANT, -SECANT))
        mean, std = log_inverse(log, mean), (high - low) / (2 * SECANT)
    return (mean * encoding.unit).clip(*field.bounds), std * encoding.unit


def _band(band: Band, x: Array) -> Moments:
    """`Band.moments`."""
    mean, std = predict(band.guide, x)
    if followed := [predict_columns(each, x) * each.weight for each in band.processes]:
        mean = joined([mean, add_up(followed)])
    return mean, std


def _aligned(
    alignment: Alignment, mean: Array, variance: Array, moves: list[Array], doubts: list[Array]
) -> Moments:
    """`Alignment.moments`, for displacements with the means `moves` and the variances `doubts`."""
    spread = (mean - mean.sum() / mean.size).square().sum() / mean.size
    places = np.arange(mean.size).reshape(alignment.shape)  # of the lattice's nodes, in `mean`
    for warp, own in columns_of(alignment.warps):
        lines, count = np.moveaxis(places, warp.axis, -1), alignment.lattice.shape[warp.axis]
        rows = lines.reshape(-1, lines.shape[-1])
        displacements = joined(moves[own]), joined(doubts[own])
        template = mean.take(rows), variance.take(rows)
        mean, variance, lost = _warped(warp, template, displacements, count)
        variance += spread * lost
        places = np.moveaxis(np.arange(mean.size).reshape(*lines.shape[:-1], count), -1, warp.axis)
    nodes = places.ravel()[alignment.nodes]
    return mean.take(nodes), variance.take(nodes)


def _warped(
    warp: Warp, template: Moments, parameters: Moments, count: int
) -> tuple[Array, Array, Array]:
    """`Warp.moments`, for a template whose rows run along the axis.

    The last is the share of the template's spread that is still to be added to the variance.
    """
    (mean, variance), both = template, np.hstack(warp.both(np.eye(warp.parameters)))
    shift, stretch = (parameters[0] @ both[:, [k]] for k in (0, 1))
    of_shift, of_stretch = (parameters[1] @ both[:, [k]] for k in (0, 1))
    scale = (stretch.clip(-MOST_STRETCH, MOST_STRETCH) * -1).exp()
    offsets = (np.linspace(0, 1, count) - warp.anchor - shift) * scale
    stds = (of_shift * scale.square() + of_stretch * offsets.square()).sqrt()
    above, span = offsets + (warp.anchor - warp.lower), warp.upper - warp.lower
    seen = [_resampled(mean, (above + stds * node) / span) for node in NODES]
    weighted = list(zip(seen, WEIGHTS, strict=True))
    average = add_up([each * weight for each, weight in weighted])
    total = add_up([(each - average).square() * weight for each, weight in weighted])
    total += _resampled(variance, above / span, LINEAR)
    least, most = (each - warp.anchor for each in warp.trusted)
    beyond = (least - offsets).at_least(0) * warp.end_rates[0]
    beyond += (offsets - most).at_least(0) * warp.end_rates[1]
    lost = beyond.square() + (stds * warp.rate).square().square()
    return average, total, lost / (lost + 1)


def _resampled(lines: Array, places: Array, stencil: int = CUBIC) -> Array:
    """`resample`."""
    length = lines.shape[1]
    at = places.clip(0, 1) * (length - 1)
    first = (at.floor() - (stencil // 2 - 1)).clip(0, length - stencil)
    found: Array = polynomial([lines.at(first + k) for k in range(stencil)], at - first)
    return found
