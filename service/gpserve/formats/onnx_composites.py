"""The prediction of any kind of model, as nodes of an ONNX graph.

Each kind's function mirrors its `combine`, and a test holds the two together. Values for each
point are columns (m, 1).
"""

from functools import partial, reduce, singledispatch
from math import pi, sqrt

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from gpserve.formats.onnx_blend import blend_bytes, predict_blend
from gpserve.formats.onnx_fidelities import link_bytes, predict_levels
from gpserve.formats.onnx_graph import Tensor, add_up, side_by_side
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp import moments
from gpserve_engine.gp.kernels import FAR
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.blind_spots import LEVEL_SLACK, BlindSpot, Gaps, Outskirts, Peaks
from gpserve_engine.models.bounded import Bounded
from gpserve_engine.models.censored import Censored
from gpserve_engine.models.composite import Composite
from gpserve_engine.models.confounding import Confounding
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.fidelities.model import Multifidelity
from gpserve_engine.models.hedged import Hedged
from gpserve_engine.models.heteroscedastic import Heteroscedastic
from gpserve_engine.models.local_scale import LocalScale
from gpserve_engine.models.piecewise import FARTHEST_SCORE, Piecewise
from gpserve_engine.models.relations import Relations

Moments = tuple[Tensor, Tensor]  # a mean and a std

# Runtimes have no error function in double precision. This is the normal's upper tail over
# exp(-a^2 / 2), as a polynomial in a / 4 - 1 for a from 0 to 8. It is good to ten digits.
_TAIL = Chebyshev.interpolate(lambda u: erfcx((u + 1) * 4 / sqrt(2)) / 2, 28).convert(
    kind=Polynomial
)


def stored_bytes(model: Emulator) -> int:
    """A little more than what `predict` adds to a file."""
    if isinstance(model, Blend):
        return blend_bytes(model)
    if isinstance(model, Multifidelity):
        return link_bytes(model) + sum(map(stored_bytes, model.parts))
    assert isinstance(model, Composite)
    size = sum(stored_bytes(each) + 10_000 for each in model.parts)
    if isinstance(model, Heteroscedastic):
        size += stored_bytes(model.log_variance)
    if isinstance(model, Hedged):
        size += sum(8 * each.size + 3_000 for each in model.blind_spots)
        size += 2 * model.local_scale.centres.nbytes if model.local_scale else 0
    return size


@singledispatch
def predict(model: Emulator, x: Tensor) -> Moments:
    raise NotImplementedError(type(model))


predict.register(Blend, predict_blend)
predict.register(Multifidelity, partial(predict_levels, predict=predict))


@predict.register
def _piecewise(model: Piecewise, x: Tensor) -> Moments:
    parts = [predict(each, x) for each in model.parts]
    if model.join != "jump":
        return reduce(lambda a, b: _extreme(a, b, model.sign), parts)
    (a, a_std), (b, b_std), (gate, gate_std) = parts
    upset, leads = _upper_tail(_score(gate.abs(), gate_std)), gate.op("Greater", 0.0)
    of_a, of_b = leads.op("Where", 1 - upset, upset), leads.op("Where", upset, 1 - upset)
    variance = of_a * a_std.square() + of_b * b_std.square() + of_a * of_b * (a - b).square()
    return of_a * a + of_b * b, variance.sqrt()


@predict.register
def _bounded(model: Bounded, x: Tensor) -> Moments:
    found = predict(model.parts[0], x)
    zero = found[1].at_most(0)
    for bound, sign in zip(model.runs.bounds, (1, -1), strict=True):
        if np.isfinite(bound):
            found = _extreme(found, (zero + bound, zero), sign)
    lower, upper = np.clip(model.runs.bounds, -1e300, 1e300)
    return found[0].clip(lower, upper), found[1]


@predict.register
def _censored(model: Censored, x: Tensor) -> Moments:
    mean, std = predict(model.parts[0], x)
    f = mean + std * moments.NODES
    rises = f.op("Sign") * f.abs().at_most(1e140 ** (1 / model.power)).op("Pow", model.power)
    rise = (rises * moments.WEIGHTS).sum(1)
    return rise + model.onset, ((rises - rise).square() * moments.WEIGHTS).sum(1).sqrt()


@predict.register
def _heteroscedastic(model: Heteroscedastic, x: Tensor) -> Moments:
    mean, std = predict(model.parts[0], x)
    noise = predict(model.log_variance, x)[0].clip(*model.log_variance_limits).exp()
    return mean, (std.square() + noise).sqrt()


@predict.register
def _hedged(model: Hedged, x: Tensor) -> Moments:
    mean, std = predict(model.parts[0], x)
    variance, x = std.square(), _wrapped(model.runs, x)
    if scale := model.local_scale:
        squared = _squared_distances(scale, x)
        weights = squared.op("Sign") * 4 / (squared + 1).square().square()
        variance *= (weights @ scale.squares[:, None] + 1) / (weights.sum(1) + 1)
    added = [_loadings(each, x).square().sum(1) for each in model.blind_spots]
    return mean, add_up([variance, *added]).sqrt()


def _wrapped(runs: Runs, x: Tensor) -> Tensor:
    """`Wrapping`."""
    wrapping = runs.wrapping
    if not len(wrapping.columns):
        return x
    angles = x.op("Gather", wrapping.columns.tolist(), axis=1)
    turns = ((angles - wrapping.starts) / wrapping.periods).op("Floor")
    return x - (turns * wrapping.periods) @ np.eye(len(runs.types))[wrapping.columns]


def _loadings(spot: BlindSpot, x: Tensor) -> Tensor:
    """`BlindSpot.loadings`, or any others of the same norm."""
    match spot:
        case Gaps():
            along = x.op("Gather", spot.columns.tolist(), axis=1).clip(spot.lower, spot.upper)
            along = (along - spot.lower) / (spot.upper - spot.lower)
            return (along * (1 - along) * 4 - LEVEL_SLACK).at_least(0) * spot.heights
        case Confounding():
            choices, along = (
                x.op("Gather", k.tolist(), axis=1) for k in (spot.choices, spot.columns)
            )
            along = (((along - spot.values) / spot.widths).abs().at_most(1) - LEVEL_SLACK).at_least(
                0
            )
            return (
                along * spot.heights * (0.5 - (choices - spot.levels).abs()).at_least(0).op("Sign")
            )
        case Peaks():
            return (1 - _squared_distances(spot, x) / spot.radii**2).at_least(0) * spot.heights
        case Outskirts():
            along = (x - spot.origin) @ spot.slopes - spot.offsets
            return along.op("ReduceMax", axes=[1]).clip(0, 1e150)
    assert isinstance(spot, Relations)
    scales = spot.scales
    logs = x.at_least(np.maximum(scales.floors, 1e-300)).log()
    unit = (x.graph.op("Where", scales.floors > 0, logs, x) - scales.lower) / scales.widths
    centred = (unit * 2 - 1).clip(-2, 2)
    centred = side_by_side([centred, centred.slice(1, [1]).clip(1, 1)])
    terms = spot.terms.transpose(2, 0, 1).astype(np.int64)
    first, second, third = (centred.op("Gather", each, axis=1) for each in terms)
    values = (first * second * third).op("Transpose", perm=[1, 0, 2]) @ spot.coefficients
    norms = values.square().sum(2, keep=False).sqrt().op("Transpose")
    return (norms - spot.tolerances).at_least(0) * spot.height


def _squared_distances(placed: Peaks | LocalScale, x: Tensor) -> Tensor:
    points = ((x - placed.origin) / placed.units).clip(-FAR, FAR)
    return (points.op("Unsqueeze", [1]) - placed.centres).square().sum(2, keep=False)


def _extreme(first: Moments, second: Moments, sign: int) -> Moments:
    """`piecewise.extreme`."""
    (a, a_std), (b, b_std) = first, second
    spread, leads = (
        (a_std.square() + b_std.square()).sqrt(),
        ((a - b) * sign).op("GreaterOrEqual", 0.0),
    )
    score = _score((a - b).abs(), spread)
    upset = _upper_tail(score)
    gain = (score.square() * -0.5).exp() / sqrt(2 * pi) - score * upset
    of_a, of_b = leads.op("Where", 1 - upset, upset), leads.op("Where", upset, 1 - upset)
    variance = (
        of_a * a_std.square() + of_b * b_std.square() - spread.square() * gain * (gain + score)
    )
    mean = leads.op("Where", a, b) + spread * gain * sign * (FARTHEST_SCORE - score).op("Sign")
    return mean, variance.at_least(0).sqrt()


def _score(gap: Tensor, std: Tensor) -> Tensor:
    # A runtime drops a constant that is 0 in single precision from a sum, but not from a maximum.
    return gap / std.at_least(gap / FARTHEST_SCORE).at_least(1e-300)


def _upper_tail(score: Tensor) -> Tensor:
    u = score / 4 - 1
    highest, *others = _TAIL.coef[::-1].tolist()
    total: Tensor = u * highest + others[0]
    for coefficient in others[1:]:
        total = total * u + coefficient
    return total * (score.square() * -0.5).exp()
