"""Draw from the posterior, and sum it up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.distributions import sobol_scores
from gpserve_engine.errors import EngineError
from gpserve_engine.uq.estimates import Estimate
from gpserve_engine.uq.inference.likelihood import Likelihood
from gpserve_engine.uq.inference.problem import Problem, Sizes
from gpserve_engine.uq.inference.sampler import Chain, sample
from gpserve_engine.uq.inference.series import Series

MOST_UNKNOWNS = 24
MOST_FIELDS = 16
MOST_CELLS = 2_000  # pairs of an experiment and an output
MOST_OPERATIONS = 2e8  # in one trial: about 10 ms
WALKERS_OPERATIONS = 2e9  # in one step of all: cheap trials get more walkers
USUAL_OPERATIONS = 2e12  # the sampler may spend these, within the next bounds
FEWEST_STEPS, MOST_STEPS = 240, 600  # of each walker
FITTED_DRAWS = 128
VALLEY = 8.0  # between two modes, the density falls by this factor


@dataclass(frozen=True)
class Posterior:
    problem: Problem
    chain: Chain
    trials: Floats  # (m, dimensions) in no order

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood.around(self.problem, self.trials)

    @cached_property
    def samples(self) -> Floats:
        """Of the unknowns (m, k). Angles lie within the turn that is centred on them."""
        x, types = self.problem.unknowns(self.trials), self.problem.prior.types or ()
        for column, period in ((x[:, j], k.period) for j, k in enumerate(types) if k.period):
            angles = np.sort(column)
            gaps = np.diff(angles, append=angles[0] + period)
            column -= period * (column > angles[gaps.argmax()])
            column += period * (np.median(column) < angles[0])
        return x

    @cached_property
    def prior_samples(self) -> Floats:
        prior = self.problem.prior
        return prior.from_scores(sobol_scores(512, len(prior), np.random.default_rng(0)))

    @cached_property
    def sizes(self) -> Sizes:
        return self.problem.sizes(self.trials)

    @cached_property
    def modes(self) -> list[Indices]:
        """The rows of `samples` in each separate region, the likeliest first."""
        x = self.samples[:, [not each.step for each in self.problem.prior.marginals]]
        return sorted(_split(x, np.arange(len(x))), key=len, reverse=True)

    def errors(self) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
        """By output, the std of any noise that was not stated, and that of the discrepancy."""
        noises, discrepancies = {}, {}
        for observed, size in zip(self.problem.observed, self.sizes.discrepancy.T, strict=True):
            for each, spread in zip(observed.series.outputs, observed.spreads, strict=True):
                discrepancies[each.name] = central(spread * observed.typical_noise * size)
                if each.name in self.sizes.noise:
                    noises[each.name] = central(spread * self.sizes.noise[each.name])
        return noises, discrepancies

    def fitted(self, series: Series) -> Estimate:
        """What the simulator gives (experiments, size), with the surrogate's error but no other."""
        unknowns, parts = self.samples[:FITTED_DRAWS], []
        normals = np.random.default_rng(0).standard_normal((len(unknowns), 1))
        for setting in self.problem.settings:
            mean, std = series.predict(self.problem.points(unknowns, setting[None]))
            draws = np.vstack([mean + normals * std, mean - normals * std])
            parts.append(np.quantile(draws, [0.5, 0.025, 0.975], axis=0))
        bounds = np.array([each.model.bounds for each in series.outputs])[series.owners]
        return Estimate(*np.clip(np.stack(parts, axis=1), *bounds.T))


def infer(
    problem: Problem, seed: int, progress: Callable[[float], None] = lambda fraction: None
) -> Posterior:
    random, size = np.random.default_rng(seed), problem.dimensions
    operations = _affordable_operations(problem)
    walkers = max(int(np.clip(WALKERS_OPERATIONS / operations, 256, 1024)), 32 * size)
    budget = np.clip(USUAL_OPERATIONS / operations, FEWEST_STEPS * walkers, MOST_STEPS * walkers)
    around = partial(Likelihood.around, problem)
    start = sobol_scores(walkers, size, random)
    chain = sample(around, start, len(problem.unknown), int(budget), random, progress)
    return Posterior(problem, chain, random.permutation(chain.points.reshape(-1, size)))


def central(samples: Floats) -> Estimate:
    """The median and the central 95% along the first axis. Each is one of the samples."""
    return Estimate(*np.quantile(samples, [0.5, 0.025, 0.975], axis=0, method="inverted_cdf"))


def _affordable_operations(problem: Problem) -> float:
    """Of one trial. A problem that is too large is refused."""
    cells = sum(len(each.starts) for each in problem.observed)
    for count, most, what, remedy in (
        (len(problem.unknown), MOST_UNKNOWNS, "unknown inputs", "Give the least important in `x`"),
        (len(problem.series), MOST_FIELDS, "measured fields", "Leave some out"),
        (cells, MOST_CELLS, "measured outputs, over all experiments,", "Average the repeats"),
    ):
        if count > most:
            raise EngineError(
                f"{count:,} {what} are more than an inference takes, {most:,}. {remedy}."
            )
    if (operations := problem.operations) > MOST_OPERATIONS:
        raise EngineError(
            f"This inference is {operations / MOST_OPERATIONS:.1f} times the largest allowed. "
            "Give fewer experiments or outputs, or use a fit to fewer runs or points."
        )
    return float(operations)


def _split(x: Floats, rows: Indices) -> list[Indices]:
    """Divide the rows of x wherever their density has a valley, along an input or a main axis."""
    own = x[rows][:, np.ptp(x[rows], axis=0) > 0]
    if len(rows) < len(x) / 10 or not own.size:
        return [rows]
    own = (own - own.mean(axis=0)) / np.ptp(own, axis=0)
    for column in np.hstack([own, own @ np.linalg.eigh(own.T @ own)[1]]).T:
        if np.ptp(column) < 1e-9:  # inputs that sum to a constant
            continue
        # The distance from one percentile to the next is the inverse of the density.
        percentiles = np.quantile(column, np.linspace(0, 1, 100 * len(rows) // len(x) + 1))
        gaps = np.diff(percentiles)
        for k in 2 + np.argsort(-gaps[2:-2])[:6]:
            if gaps[k] > VALLEY * max(np.quantile(side, 0.3) for side in (gaps[:k], gaps[k + 1 :])):
                below = column < percentiles[k] + gaps[k] / 2
                return [*_split(x, rows[below]), *_split(x, rows[~below])]
    return [rows]
