"""The prediction of any kind of scalar model. Each kind's function mirrors its `combine`."""

from functools import partial, reduce, singledispatch
from math import pi, sqrt

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from gpserve.formats.export.blend import indicators, predict_blend, quadrature
from gpserve.formats.export.fidelities import predict_levels
from gpserve.formats.export.graph import Array, Moments, add_up, constant, joined, where
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp import moments
from gpserve_engine.gp.kernels import FAR
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.blind_spots import LEVEL_SLACK, BlindSpot, Gaps, Outskirts, Peaks
from gpserve_engine.models.bounded import Bounded
from gpserve_engine.models.censored import Censored
from gpserve_engine.models.confounding import Confounding
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.fidelities.model import Multifidelity
from gpserve_engine.models.hedged import Hedged
from gpserve_engine.models.heteroscedastic import Heteroscedastic
from gpserve_engine.models.local_scale import SAME_PLACE, LocalScale
from gpserve_engine.models.piecewise import FARTHEST_SCORE, Piecewise
from gpserve_engine.models.relations import Relations

# ONNX Runtime has no error function in double precision. This is the normal's upper tail over
# exp(-a^2 / 2), as a polynomial in a / 4 - 1 for a from 0 to 8. It is good to ten digits.
_TAIL = Chebyshev.interpolate(lambda u: erfcx((u + 1) * 4 / sqrt(2)) / 2, 28).convert(
    kind=Polynomial
)


@singledispatch
def predict(model: Emulator, x: Array) -> Moments:
    """The mean and the std."""
    raise NotImplementedError(type(model))


predict.register(Blend, predict_blend)
predict.register(Multifidelity, partial(predict_levels, predict=predict))


@predict.register
def _piecewise(model: Piecewise, x: Array) -> Moments:
    parts = [predict(each, x) for each in model.parts]
    if model.join != "jump":
        return reduce(lambda a, b: _extreme(a, b, model.sign), parts)
    (a, a_std), (b, b_std), (gate, gate_std) = parts
    upset = _upper_tail(_score(gate.abs(), gate_std))
    of_a, of_b = _shares(gate, upset)
    variance = of_a * a_std.square() + of_b * b_std.square() + of_a * of_b * (a - b).square()
    return of_a * a + of_b * b, variance.sqrt()


@predict.register
def _bounded(model: Bounded, x: Array) -> Moments:
    found = predict(model.parts[0], x)
    for bound, sign in zip(model.runs.bounds, (1, -1), strict=True):
        if np.isfinite(bound):
            found = _extreme(found, (constant(bound), constant(0)), sign)
    return found[0].clip(*model.runs.bounds), found[1]


@predict.register
def _censored(model: Censored, x: Array) -> Moments:
    mean, std = predict(model.parts[0], x)
    f = mean + std * moments.NODES
    rise, variance = quadrature(
        f.sign() * f.abs().at_most(1e140 ** (1 / model.power)) ** model.power
    )
    return rise + model.onset, variance.sqrt()


@predict.register
def _heteroscedastic(model: Heteroscedastic, x: Array) -> Moments:
    mean, std = predict(model.parts[0], x)
    noise = predict(model.log_variance, x)[0].clip(*model.log_variance_limits).exp()
    return mean, (std.square() + noise).sqrt()


@predict.register
def _hedged(model: Hedged, x: Array) -> Moments:
    mean, std = predict(model.parts[0], x)
    variance, x = std.square(), _wrapped(model.runs, x)
    if scale := model.local_scale:
        squared = _squared_distances(scale, x)
        weights = (squared - SAME_PLACE).sign().at_least(0) * 4 / (squared + 1).square().square()
        variance *= (weights @ scale.squares[:, None] + 1) / (weights.sum() + 1)
    added = [_loadings(each, x).square().sum() for each in model.blind_spots]
    return mean, add_up([variance, *added]).sqrt()


def _wrapped(runs: Runs, x: Array) -> Array:
    """`Wrapping`."""
    wrapping = runs.wrapping
    if not len(wrapping.columns):
        return x
    angles = x.take(wrapping.columns)
    turns = ((angles - wrapping.starts) / wrapping.periods).floor()
    return x - (turns * wrapping.periods) @ np.eye(len(runs.types))[wrapping.columns]


def _loadings(spot: BlindSpot, x: Array) -> Array:
    """`BlindSpot.loadings`, or any others of the same norm."""
    match spot:
        case Gaps():
            along = x.take(spot.columns).clip(spot.lower, spot.upper)
            along = (along - spot.lower) / (spot.upper - spot.lower)
            return (along * (1 - along) * 4 - LEVEL_SLACK).at_least(0) * spot.heights
        case Confounding():
            along = ((x.take(spot.columns) - spot.values) / spot.widths).abs().at_most(1)
            chosen = indicators(x.take(spot.choices), spot.levels)
            return (along - LEVEL_SLACK).at_least(0) * spot.heights * chosen
        case Peaks():
            return (1 - _squared_distances(spot, x) / spot.radii**2).at_least(0) * spot.heights
        case Outskirts():
            along = (x - spot.origin) @ spot.slopes - spot.offsets
            return along.max().clip(0, 1e150)
    assert isinstance(spot, Relations)
    scales = spot.scales
    logs = x.at_least(np.maximum(scales.floors, 1e-300)).log()
    unit = (where(scales.floors > 0, logs, x) - scales.lower) / scales.widths
    centred = (unit * 2 - 1).clip(-2, 2)
    centred = joined([centred, centred.take(0).clip(1, 1)])
    first, second, third = map(centred.take, spot.terms.transpose(2, 0, 1))
    norms = ((first * second * third) @ spot.coefficients).square().sum().sqrt().T
    return (norms - spot.tolerances).at_least(0) * spot.height


def _squared_distances(placed: Peaks | LocalScale, x: Array) -> Array:
    point = ((x - placed.origin) / placed.units).clip(-FAR, FAR)
    return (point.T - placed.centres.T).square().sum(0)


def _extreme(first: Moments, second: Moments, sign: int) -> Moments:
    """`piecewise.extreme`."""
    (a, a_std), (b, b_std) = first, second
    spread, lead = (a_std.square() + b_std.square()).sqrt(), (a - b) * sign
    score = _score(lead.abs(), spread)
    upset = _upper_tail(score)
    gain = (score.square() * -0.5).exp() / sqrt(2 * pi) - score * upset
    of_a, of_b = _shares(lead, upset)
    variance = (
        of_a * a_std.square() + of_b * b_std.square() - spread.square() * gain * (gain + score)
    )
    mean = where(lead < 0, b, a) + spread * gain * sign * (FARTHEST_SCORE - score).sign()
    return mean, variance.at_least(0).sqrt()


def _shares(lead: Array, upset: Array) -> tuple[Array, Array]:
    """The probability of each of two, from the first one's lead and that of an upset."""
    trails = lead < 0
    return where(trails, upset, 1 - upset), where(trails, 1 - upset, upset)


def _score(gap: Array, std: Array) -> Array:
    return gap / std.at_least(gap / FARTHEST_SCORE).at_least(1e-300)


def _upper_tail(score: Array) -> Array:
    u = score / 4 - 1
    highest, *others = _TAIL.coef[::-1].tolist()
    total: Array = u * highest + others[0]
    for coefficient in others[1:]:
        total = total * u + coefficient
    return total * (score.square() * -0.5).exp()
