"""The likelihood of trials, and a sketch of it that costs far less."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.uq.inference.covariance import Covariance
from gpserve_engine.uq.inference.problem import USUAL_NOISE, Observed, Problem, Sizes
from gpserve_engine.uq.inference.quadratic import Quadratic

REFERENCES = 8  # trials, over which the shape of the surrogate's error is averaged
BATCH_ELEMENTS = 400_000
FEWEST_IN_BATCH = 32  # trials. Weighing streams all the modes, so give it enough to pay for that
SAMPLER_OPERATIONS = 300_000  # to propose a trial and read its scores

Predicted = tuple[Floats, Floats]  # the residuals (m, n); a factor (m, cells) on the error's std


@dataclass(frozen=True)
class Term:
    """One series' part in the likelihood."""

    observed: Observed
    covariance: Covariance
    variance: Floats  # (cells,) the surrogate's, where the covariance was made
    is_drowned: bool  # by a blur. It then need not be predicted, which is most of the cost
    sketch: Quadratic | None = None  # of the residuals and the factor's log, in their place

    @classmethod
    def around(cls, observed: Observed, unknowns: Floats, blur: float) -> "Term":
        variance = observed.predict(unknowns)[1].mean(axis=0)
        error = observed.surrogate_error(unknowns, np.sqrt(variance))
        errors = [error] if observed.problem.discrepancy is False else [error, observed.discrepancy]
        noise = observed.noise**2
        profile = noise + error.rest * observed.is_stated
        covariance = Covariance(observed.starts, noise, errors, profile)
        variance = observed.cell_means(variance)
        return cls(observed, covariance, variance, variance.max() < blur**2)

    def batches(self, count: int) -> list[slice]:
        predicted = len(self.observed.settings) * len(self.observed.series.owners)
        step = max(BATCH_ELEMENTS // (self.covariance.elements + predicted), FEWEST_IN_BATCH)
        return [slice(k, k + step) for k in range(0, count, step)]

    def predict(self, unknowns: Floats) -> Predicted:
        observed = self.observed
        if self.sketch:
            residuals, logs = np.hsplit(self.sketch(unknowns), [len(observed.y)])
            return residuals, np.exp(logs)
        if self.is_drowned:
            return observed.residuals(unknowns), np.ones((len(unknowns), len(self.variance)))
        residuals, variance = observed.predict(unknowns)
        return residuals, np.sqrt(observed.cell_means(variance) / self.variance)

    def sketched(self, unknowns: Floats, batches: list[Predicted]) -> "Term":
        values = np.block([[residuals, np.log(factor)] for residuals, factor in batches])
        return replace(self, sketch=Quadratic.fit(unknowns, values))

    def factors(self, surrogate: Floats, sizes: Sizes, index: int) -> list[Floats]:
        """As `Covariance.weigh` takes them. `index` is that of the series."""
        observed, noise = self.observed, np.ones_like(surrogate)
        for cell in np.flatnonzero(~observed.is_stated[observed.starts]):
            noise[:, cell] = sizes.noise[observed.names[cell]] / USUAL_NOISE
        discrepancy = np.broadcast_to(sizes.discrepancy[:, index, None], noise.shape)
        factors = [noise, surrogate * sizes.surrogate[:, None], discrepancy]
        return factors[: 1 + len(self.covariance.errors)]


@dataclass(frozen=True)
class Likelihood:
    """The size of the surrogate's error follows each trial, but its shape is that near a few."""

    problem: Problem
    terms: list[Term]

    @classmethod
    def around(cls, problem: Problem, trials: Floats, blur: float = 0.0) -> "Likelihood":
        unknowns = problem.unknowns(trials[:: -(-len(trials) // REFERENCES)])
        return cls(problem, [Term.around(each, unknowns, blur) for each in problem.observed])

    def __call__(self, trials: Floats) -> "Misfit":
        return self.at(self.problem.unknowns(trials), self.problem.sizes(trials))

    def at(self, unknowns: Floats, sizes: Sizes) -> "Misfit":
        return Misfit(self, unknowns, sizes)

    @property
    def saving(self) -> float:
        """How many trials on a sketch cost as much as one on the surrogate."""
        weighing = sum(each.covariance.operations for each in self.terms)
        return self.problem.operations / (SAMPLER_OPERATIONS + weighing)


@dataclass(frozen=True, eq=False)
class Misfit:
    """Of m trials, which are predicted only once. `blur` is the std of more noise."""

    likelihood: Likelihood
    unknowns: Floats
    sizes: Sizes

    def log(self, blur: float = 0.0) -> Floats:
        """The log likelihood (m,), up to a constant."""
        return np.asarray(-self.weigh(blur).sum(axis=0) / 2)

    def weigh(self, blur: float = 0.0) -> Floats:
        """Chi-squared and the log determinant, as (2, m)."""
        total = np.zeros((2, len(self.unknowns)))
        for index, (term, batches) in enumerate(self._predicted):
            for rows, (residuals, factor) in zip(term.batches(len(total.T)), batches, strict=True):
                factors = term.factors(factor, self.sizes.take(rows), index)
                total[:, rows] += term.covariance.weigh(residuals, factors, blur)
        return total

    def sketch(self) -> Likelihood:
        """With a quadratic through these predictions in place of the surrogate."""
        terms = [term.sketched(self.unknowns, batches) for term, batches in self._predicted]
        return replace(self.likelihood, terms=terms)

    @cached_property
    def _predicted(self) -> list[tuple[Term, list[Predicted]]]:
        x = self.unknowns
        return [
            (term, [term.predict(x[rows]) for rows in term.batches(len(x))])
            for term in self.likelihood.terms
        ]
