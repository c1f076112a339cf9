"""One kernel for several scores, by the sum of their likelihoods.

Each has a variance of its own, so all share the factor of K. A small score says little about the
length scales by itself, and a dozen together say much.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import blas

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.fitting.likelihood import Evaluation, Expansion, Likelihood
from gpserve_engine.fitting.parameters import Parameters
from gpserve_engine.fitting.problem import Form, Problem


@dataclass(frozen=True)
class PooledProblem(Problem):
    """Its runs hold the guide. The output must have no transform, and the trend no slopes."""

    followers: Floats  # (n, k)
    weights: Floats  # (k,) of their likelihoods, beside 1 for the guide's

    def likelihood(self, form: Form, rows: Indices, repeats: list[Indices]) -> Likelihood:
        alone, followers = super().likelihood(form, rows, repeats), self.followers[rows]
        sizes = np.maximum(followers.std(axis=0), 1e-100)
        return _PooledLikelihood(**vars(alone), followers=followers / sizes, weights=self.weights)


@dataclass(frozen=True, kw_only=True)
class _PooledLikelihood(Likelihood):
    followers: Floats
    weights: Floats

    def at(self, vector: Floats) -> Evaluation | None:
        try:
            return _PooledEvaluation(self, Parameters(vector, len(self.latents)))
        except np.linalg.LinAlgError:
            return None


class _PooledEvaluation(Evaluation):
    def __init__(self, likelihood: _PooledLikelihood, parameters: Parameters) -> None:
        super().__init__(likelihood, parameters)
        factor, weights = self.factor, likelihood.weights
        whitened = blas.dtrsm(1.0, factor.lower, likelihood.followers, lower=True)
        whitened -= factor.span @ (factor.span.T @ whitened)
        variances = np.maximum(np.vecdot(whitened.T, whitened.T) / self.freedom, 1e-12)
        self.value += weights @ (self.freedom * np.log(variances) + factor.log_determinant()) / 2
        whitened *= np.sqrt(weights / variances)
        self.alphas = blas.dtrsm(1.0, factor.lower, whitened, lower=True, trans_a=True)
        self.count = 1 + float(weights.sum())

    def expand(self) -> Expansion:
        """The guide's information stands for that of each follower."""
        alone = super().expand()
        return replace(alone, information=self.count * alone.information)

    def _covariance_derivatives(self, precision: Floats) -> tuple[Floats, Floats]:
        """A follower adds tr((P - alpha alpha' / variance) dK) / 2 to the gradient."""
        pooled = blas.dsyrk(-1.0, self.alphas, self.count, precision, lower=True)
        return super()._covariance_derivatives(pooled)
