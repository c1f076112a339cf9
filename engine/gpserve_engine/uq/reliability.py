"""The probability that an output passes a threshold, however rare that is.

Plain sampling would need 400 / p points for an error of 5%. Importance sampling needs a few
thousand at any p: the cross-entropy method moves a mixture of normals, in the space of the inputs'
normal scores, to wherever the model allows a failure.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, ndtri, softmax

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import Inputs, sobol_scores
from gpserve_engine.models.emulator import DRAWS, Emulator
from gpserve_engine.uq.estimates import REPLICATES, Estimate, estimate

POINTS = 2048  # in each replicate
SEARCH_POINTS = 2048
CENTRES = 12  # enough to keep hold of several ways to fail
UNMOVED = 4  # more centres, which stay at the origin and so bound the weights
STAGES = 10
ELITE = 0.1  # the share of a stage's points that the next stage moves towards
CAUTION = 1.5  # the search takes the model's errors to be this much larger than it says


@dataclass(frozen=True)
class Proposal:
    """An equal mixture of unit normals."""

    centres: Floats  # (k, dimensions)
    resolution: float = 1.0  # the probability of the rarest event that the search came upon

    def sample(self, count: int, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Scores (count, dimensions), and weights (count,) that make them standard normal."""
        # Consecutive runs of a Sobol sequence are even, each in itself.
        source = np.arange(count) * len(self.centres) // count
        scores = sobol_scores(count, self.centres.shape[1], random) + self.centres[source]
        log_ratios = logsumexp(_affinity(scores, self.centres), axis=1, b=1 / len(self.centres))
        return scores, np.exp(-log_ratios)


@dataclass(frozen=True)
class Probabilities:
    side: int  # the rare one: 1 is above the threshold, and -1 is below or equal
    rare: Estimate
    proposal: Proposal  # which samples that side

    @property
    def above(self) -> Estimate:
        return self.rare if self.side > 0 else self._common

    @property
    def below(self) -> Estimate:
        return self._common if self.side > 0 else self.rare

    @property
    def index(self) -> Estimate:
        """The generalised reliability index: the normal score that is passed as rarely."""
        return Estimate(-ndtri(self.rare.value), -ndtri(self.rare.upper), -ndtri(self.rare.lower))

    @property
    def _common(self) -> Estimate:
        return Estimate(1 - self.rare.value, 1 - self.rare.upper, 1 - self.rare.lower)


def probabilities(
    model: Emulator, inputs: Inputs, threshold: float, *, include_noise: bool = True, seed: int = 0
) -> Probabilities:
    """The value is the mean over the ensemble, so any function that can fail counts in it.

    What the design cannot show widens the interval, but has no say in the value.
    """
    found = _probabilities(model.without_blind_spots, inputs, threshold, include_noise, seed)
    if model.support.blind_spots:
        wide = _probabilities(model, inputs, threshold, include_noise, seed)
        if wide.above.value and wide.below.value:
            same_side = wide.above if found.side > 0 else wide.below
            return replace(found, rare=found.rare.spanning(same_side))
    return found


def _probabilities(
    model: Emulator, inputs: Inputs, threshold: float, include_noise: bool, seed: int
) -> Probabilities:
    random = np.random.default_rng(seed)
    side = rare_side(model, inputs, threshold, random)
    proposal = search(model.unbounded, inputs, threshold, side, random, include_noise=include_noise)
    samples = [proposal.sample(POINTS, random) for _ in range(REPLICATES)]
    scores, weights = (np.concatenate(parts) for parts in zip(*samples, strict=True))
    x = inputs.from_scores(scores[:, :-1])
    values = model.ensemble(x, random)(x, scores[:, -1] if include_noise else None)
    values = np.vstack([values, values.mean(axis=0)])
    passed = values > threshold if side > 0 else values <= threshold
    shares = (passed * weights).reshape(DRAWS + 1, REPLICATES, POINTS).mean(axis=-1)
    # Each function's error fattens its tails, so the truth may be as low as for their mean.
    shares, of_mean = shares[:-1], shares[-1].mean()
    spread, value = estimate(shares).clipped(0, 1), np.minimum(shares.mean(), 1)
    upper = np.maximum(spread.upper, value)
    lowest, highest = model.bounds
    if not value and lowest <= threshold < highest:
        # To have seen none is not to have ruled it out. Runs that all agree allow what so many
        # misses in a row do, at 95%.
        misses = len(model.runs.sites.first)
        upper = np.asarray(
            1 - 0.05 ** (1 / misses) if model.runs.is_constant else proposal.resolution
        )
    rare = Estimate(value, np.min([spread.lower, value, of_mean]), upper)
    return Probabilities(side, rare, proposal)


def rare_side(
    model: Emulator, inputs: Inputs, threshold: float, random: np.random.Generator
) -> int:
    """1 if the output is more often below the threshold, and -1 if above."""
    x = inputs.from_scores(sobol_scores(256, len(inputs), random))
    return 1 if np.clip(np.median(model.unbounded.mean(x)), *model.bounds) <= threshold else -1


def search(
    model: Emulator,
    inputs: Inputs,
    threshold: float,
    side: int,
    random: np.random.Generator,
    *,
    include_noise: bool = True,
) -> Proposal:
    """A proposal over the inputs' scores and, in its last dimension, the noise's."""
    origin = np.zeros((UNMOVED, len(inputs) + 1))
    proposal = Proposal(origin)
    for _ in range(STAGES):
        scores, weights = proposal.sample(SEARCH_POINTS, random)
        values = _plausible(model, inputs, scores, include_noise, random)
        margin = side * (values - threshold)
        level = min(float(np.quantile(margin, 1 - ELITE)), 0.0)
        elite = margin >= level
        centres = _cluster(scores[elite], weights[elite], random)
        proposal = Proposal(np.vstack([origin, centres]), float(np.mean(weights * elite)))
        if level == 0:
            break
    return proposal


def _plausible(
    model: Emulator,
    inputs: Inputs,
    scores: Floats,
    include_noise: bool,
    random: np.random.Generator,
) -> Floats:
    """One value (m,) that a run could give at each point."""
    x = inputs.from_scores(scores[:, :-1])
    prediction = model.predict(x, include_noise=False)
    errors = CAUTION * prediction.std * random.standard_normal(len(scores))
    if include_noise:
        errors += model.noise_std(x, prediction.mean) * scores[:, -1]
    return prediction.mean + errors


def _cluster(scores: Floats, weights: Floats, random: np.random.Generator) -> Floats:
    """CENTRES centres for weighted points, by a few steps of expectation-maximisation."""
    # Tempered weights give the lesser ways to fail their share of centres, and steady the means.
    weights = np.sqrt(weights / weights.max()) + 1e-12
    centres = scores[random.choice(len(scores), CENTRES, replace=False, p=weights / weights.sum())]
    # Along inputs that play no part in the failure, a centre would only follow chance.
    shares = weights / weights.sum()
    chance = np.sqrt(np.sum(shares**2))
    shifted, stretched = np.abs(shares @ scores), (shares @ scores**2 - 1) / np.sqrt(2)
    matters = np.maximum(shifted, stretched) > 2.5 * chance
    scores, centres = scores * matters, centres * matters
    for _ in range(5):
        membership = softmax(_affinity(scores, centres), axis=1) * weights[:, None]
        centres = membership.T @ scores / (membership.sum(axis=0)[:, None] + 1e-300)
    return np.asarray(centres)


def _affinity(scores: Floats, centres: Floats) -> Floats:
    """The log density (m, k) of a unit normal at each centre, over that of one at the origin."""
    return np.asarray(scores @ centres.T - np.vecdot(centres, centres) / 2)
