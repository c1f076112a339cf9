"""A field's prediction, as nodes of an ONNX graph.

Each function mirrors the one of the engine that its docstring names, and a test holds the two
together.
"""

from math import prod

import numpy as np
from onnx import TensorProto

from gpserve.formats.onnx_blend import log_inverse, predict_columns
from gpserve.formats.onnx_composites import Moments, predict, stored_bytes
from gpserve.formats.onnx_graph import Tensor, add_up, side_by_side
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


def field_bytes(field: Field) -> int:
    """A little more than what `predict_field` adds to a file."""
    size = field.modes.nbytes + field.profiles.nbytes + 2 * field.centre.nbytes + 10_000
    for band in field.bands:
        size += stored_bytes(band.guide) + 2_000
        size += sum(
            each.posterior.weights.nbytes + 2 * each.posterior.points.nbytes + 15_000
            for each in band.processes
        )
    if alignment := field.encoding.alignment:
        sides = sum(alignment.lattice.shape[each.axis] for each in alignment.warps)
        size += 8 * (2 * field.size + sides) + 60_000 * len(alignment.warps)
    return size


def predict_field(field: Field, x: Tensor) -> Moments:
    """`Field.summary` and `Encoding.summary`: the mean and the std, each (m, size)."""
    encoding, controls = field.encoding, field.encoding.controls
    means, stds = zip(*(_band(each, x) for each in field.bands), strict=True)
    means = tuple(each.clip(-LARGEST_SCORE, LARGEST_SCORE) for each in means)
    variances = [(each.at_most(LARGEST_SCORE) * field.std_factor).square() for each in stds]
    mean = side_by_side([*means[controls:]]) @ field.modes + field.centre
    variance = side_by_side(variances[controls:]) @ field.profiles + (
        field.truncation + field.noise
    )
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
    lower, upper = np.clip(field.bounds, -1e300, 1e300)
    return (mean * encoding.unit).clip(lower, upper), std * encoding.unit


def _band(band: Band, x: Tensor) -> Moments:
    """`Band.moments`."""
    mean, std = predict(band.guide, x)
    if followed := [predict_columns(each, x) * each.weight for each in band.processes]:
        mean = side_by_side([mean, add_up(followed)])
    return mean, std


def _aligned(
    alignment: Alignment, mean: Tensor, variance: Tensor, moves: list[Tensor], doubts: list[Tensor]
) -> Moments:
    """`Alignment.moments`, for displacements with the means `moves` and the variances `doubts`."""
    shape, width = list(alignment.shape), prod(alignment.shape)
    spread = ((mean - mean.sum(1) / width).square().sum(1) / width).op("Reshape", [-1, 1, 1, 1])
    for warp, own in columns_of(alignment.warps):
        lines = [prod(shape[: warp.axis]), shape[warp.axis], prod(shape[warp.axis + 1 :])]
        shape[warp.axis] = count = alignment.lattice.shape[warp.axis]
        template = mean.op("Reshape", [-1, *lines]), variance.op("Reshape", [-1, *lines])
        displacements = side_by_side(moves[own]), side_by_side(doubts[own])
        mean, variance, lost = _warped(warp, template, displacements, lines, count)
        variance += spread * lost
    flat = [-1, len(alignment.nodes)]
    nodes = alignment.nodes.astype(np.int64)
    mean, variance = (
        each.op("Reshape", flat).op("Gather", nodes, axis=1) for each in (mean, variance)
    )
    return mean, variance


def _warped(
    warp: Warp, template: Moments, parameters: Moments, lines: list[int], count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """`Warp.moments`, for templates (m, *lines) whose axis is the middle one of `lines`.

    The last is the share of the template's spread that is still to be added to the variance.
    """
    (mean, variance), both = template, np.hstack(warp.both(np.eye(warp.parameters)))
    shift, stretch = (parameters[0] @ both[:, [k]] for k in (0, 1))
    of_shift, of_stretch = (parameters[1] @ both[:, [k]] for k in (0, 1))
    scale = (stretch.clip(-MOST_STRETCH, MOST_STRETCH) * -1).exp()
    offsets = (np.linspace(0, 1, count) - warp.anchor - shift) * scale
    stds = (of_shift * scale.square() + of_stretch * offsets.square()).sqrt()
    offsets, stds = (each.op("Reshape", [-1, 1, count, 1]) for each in (offsets, stds))
    above, span = offsets + (warp.anchor - warp.lower), warp.upper - warp.lower
    seen = [_resampled(mean, (above + stds * node) / span, lines) for node in NODES.tolist()]
    weighted = list(zip(seen, WEIGHTS.tolist(), strict=True))
    average = add_up([each * weight for each, weight in weighted])
    total = add_up([(each - average).square() * weight for each, weight in weighted])
    total += _resampled(variance, above / span, lines, LINEAR)
    least, most = (each - warp.anchor for each in warp.trusted)
    beyond = (least - offsets).at_least(0) * warp.end_rates[0]
    beyond += (offsets - most).at_least(0) * warp.end_rates[1]
    lost = beyond.square() + (stds * warp.rate).square().square()
    return average, total, lost / (lost + 1)


def _resampled(values: Tensor, places: Tensor, lines: list[int], stencil: int = CUBIC) -> Tensor:
    """`resample`."""
    before, length, after = lines
    at = places.clip(0, 1) * (length - 1)
    first = (at.op("Floor") - (stencil // 2 - 1)).clip(0, length - stencil)
    indices = first.op("Cast", to=TensorProto.INT64).op("Expand", [1, before, 1, after])
    samples = [values.op("GatherElements", indices + [k], axis=2) for k in range(stencil)]  # noqa: RUF005
    found: Tensor = polynomial(samples, at - first)
    return found
