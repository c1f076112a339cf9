"""Which inputs matter: Sobol indices if they are independent, and else Shapley effects.

Sobol indices come from pick-and-freeze samples: Saltelli's estimator for the first order, and
Jansen's for the total. Both are slow to converge, so they are also applied to a sum of splines
that resembles the model and whose indices are known, and the error that they make there is
taken off. The same splines, fitted to each function of the ensemble, are the main effects.
For Shapley effects, a linear function of the normal scores takes their place.
"""

from dataclasses import dataclass, replace

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.models.emulator import DRAWS, Emulator
from gpserve_engine.uq.estimates import (
    REPLICATES,
    Curve,
    Estimate,
    allowing_for_noise,
    estimate,
    replicate_means,
    replicated_scores,
)
from gpserve_engine.uq.main_effects import additive_effects, correlated_effects
from gpserve_engine.uq.shapley import Walks


@dataclass(frozen=True)
class Sensitivity:
    """Each index is (d,), or None if it does not suit the inputs or the output does not vary."""

    main_effects: tuple[Curve, ...]  # the output's expectation, given each input
    noise_share: float = 0.0  # of the output's variance, which the model ascribes to no input
    first_order: Estimate | None = None
    total: Estimate | None = None
    shapley: Estimate | None = None

    @property
    def indices(self) -> dict[str, Estimate]:
        """Those that there are, by name."""
        return {kind: each for kind, each in vars(self).items() if isinstance(each, Estimate)}


def analyse(model: Emulator, inputs: Inputs, *, seed: int = 0) -> Sensitivity:
    """The inputs leave any mixture, as no one of its fractions could vary alone."""
    inputs = replace(inputs, mixtures=())
    random, d = np.random.default_rng(seed), len(inputs)
    count = 1024 if d <= 4 else 512 if d <= 12 else 256
    scores = replicated_scores(count, (3 if inputs.copula else 2) * d, random)
    pair = np.stack([scores[:, :d], scores[:, d : 2 * d]])
    a, b = map(inputs.from_scores, pair)
    draw = model.ensemble(a, random)

    def ensemble(x: Floats) -> Floats:
        """The functions (DRAWS + 1, m), of which the last is the mean of the others."""
        values = draw(x)
        return np.vstack([values, values.mean(axis=0)])

    values = np.stack([ensemble(a), ensemble(b)], axis=1)  # (DRAWS + 1, 2, m)
    levels = values.mean(axis=(1, 2))[:, None]
    noise = float(np.mean(model.noise_std(a, values[0, 0]) ** 2))
    values -= levels[:, None]
    if inputs.copula:
        own = pair @ inputs.copula.root
        slopes = np.linalg.lstsq(own.reshape(-1, d), values[-1].ravel())[0]
        curves = correlated_effects(inputs, own, slopes, values[:-1], levels[:-1])
    else:
        x = np.stack([a, b])
        curves, effects, variances = additive_effects(inputs, x, values[:-1], levels[:-1])
    if model.runs.is_constant or not inputs.varying or not values[-1].any():
        return Sensitivity(curves)
    noise_share = noise / (noise + float(np.median(np.mean(values**2, axis=(1, 2)))))

    if inputs.copula:
        parts = np.empty((DRAWS + 1, REPLICATES, d))
        for replicate, each in enumerate(np.split(scores, REPLICATES)):
            walks = Walks.of(inputs, each)
            sampled = walks.variances(lambda x: ensemble(x).T).T
            parts[:, replicate] = sampled - walks.linear_error(slopes)
        # A variance is quadratic: the functions' mean one is their mean's plus their departures'.
        doubt = np.mean(parts[:-1] - parts[-1], axis=(0, 1))
        shapley = _shares(parts, parts.sum(axis=2), doubt, noise_share)
        return Sensitivity(curves, noise_share, shapley=shapley)

    additive, means = effects.sum(axis=0), replicate_means
    variance = means(np.mean(values**2 - additive**2, axis=1)) + variances.sum()
    first, total = np.empty((2, DRAWS + 1, REPLICATES, d))
    unsure, errors = np.empty((2, d)), values[:, 1] - values[:, 1].mean(axis=0)
    for j in range(d):
        change = ensemble(np.where(np.arange(d) == j, b, a)) - levels - values[:, 0]
        known = effects[j, 1] - effects[j, 0]
        first[..., j] = means(values[:, 1] * change) - means(additive[1] * known) + variances[j]
        total[..., j] = (means(change**2) - means(known**2)) / 2 + variances[j]
        change -= change.mean(axis=0)
        unsure[:, j] = (
            np.vdot(errors, change) / change.size,
            np.vdot(change, change) / change.size / 2,
        )
    totals = _shares(total, variance, unsure[1], noise_share)
    firsts = _shares(first, variance, unsure[0], noise_share)
    ordered = map(np.minimum, vars(firsts).values(), vars(totals).values())
    return Sensitivity(curves, noise_share, Estimate(*ordered), totals)


def _shares(parts: Floats, variance: Floats, unsure: Floats, noise_share: float) -> Estimate:
    """The indices, from partial variances (DRAWS + 1, REPLICATES, d) and the whole.

    `unsure` (d,) are the partial variances of the functions' departures from their mean.
    """
    whole = np.maximum(variance.mean(axis=1), np.abs(variance).mean(axis=1) / 2)[:, None, None]
    whole = np.maximum(whole, 1e-6 * whole[-1])  # a function may never leave its bound
    pooled = parts.mean(axis=1, keepdims=True) / whole
    # The ratio is linearised, since one replicate's variance may be far off.
    shares = estimate(pooled + (parts - pooled * variance[..., None]) / whole, pooled[:, 0])
    # Every function depends a little on every input, if only through the model's error: once in
    # the mean and once in its departure from it. So the truth may be that much less, even 0.
    spurious = 2 * np.maximum(unsure, 0) / np.median(whole)
    # For the same reason the value is that of their mean: doubt about an input is no effect of it.
    value = pooled[-1, 0]
    lower, upper = np.minimum(shares.lower - spurious, value), np.maximum(shares.upper, value)
    return allowing_for_noise(Estimate(value, lower, upper).clipped(0, 1), noise_share)
