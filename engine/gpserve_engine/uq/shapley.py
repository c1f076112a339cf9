"""Shapley effects, which share out the variance even among inputs that are correlated.

An input's effect is the variance that knowing it explains, beyond the inputs known before it,
averaged over all orders. A walk takes the inputs in a random order, from one point B to another, A:
after k steps it has A's values of the first k, and the rest are drawn given those. Half the mean
square of its output's distance from A's is the variance that the k leave unexplained, so each step
shows what one input explains. That takes d + 1 points a walk, and not 2^d subsets.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.copula import Copula
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.marginals import Marginal


@dataclass(frozen=True)
class Walks:
    x: Floats  # (m, d + 1, d) from B to A
    order: Indices  # (m, d) the input that each step makes known
    factors: Floats  # (m, d, d) Cholesky's, in that order: column k is how step k moves the scores
    strides: Floats  # (m, d) the length of each step

    @classmethod
    def of(cls, inputs: Inputs, scores: Floats) -> "Walks":
        """From independent scores (m, 3 d): those of A, those of B, and those for the order."""
        copula = inputs.copula or Copula.of(len(inputs), [])
        a, b, keys = np.hsplit(scores, 3)
        a, b, order = a @ copula.root, b @ copula.root, keys.argsort(axis=1)
        factors = np.linalg.cholesky(copula.correlation[order[..., None], order[:, None]])
        strides = np.linalg.solve(factors, np.take_along_axis(a - b, order, axis=1)[..., None])
        steps = np.take_along_axis(factors * strides.mT, order.argsort()[..., None], axis=1)
        paths = np.concatenate([b[..., None], steps], axis=2).cumsum(axis=2)  # (m, d, d + 1)
        columns = [_along(each, paths[:, j]) for j, each in enumerate(inputs.marginals)]
        return cls(np.stack(columns, axis=2), order, np.asarray(factors), strides[..., 0])

    def variances(self, function: Callable[[Floats], Floats]) -> Floats:
        """Each input's part (d, k) in the variance of a function from (m, d) to (m, k)."""
        (count, d), end = self.order.shape, function(self.x[:, -1])
        parts, before = np.zeros((d, end.shape[1])), (function(self.x[:, 0]) - end) ** 2
        for step, known in enumerate(self.order.T, 1):
            after = ((function(self.x[:, step]) if step < d else end) - end) ** 2
            by_input = sparse.csc_array((np.ones(count), known, np.arange(count + 1)), (d, count))
            parts, before = parts + by_input @ (before - after), after
        return np.asarray(parts / (2 * count))

    def linear_error(self, slopes: Floats) -> Floats:
        """What `variances` gets wrong (d,) for a function with these slopes (d,) in the scores."""
        loadings = np.einsum("mj,mjk->mk", slopes[self.order], self.factors)
        moves = loadings * self.strides
        left = moves.sum(axis=1, keepdims=True) - moves.cumsum(axis=1)
        errors = moves * (moves / 2 + left) - loadings**2
        return np.bincount(self.order.ravel(), errors.ravel()) / len(errors)


def _along(marginal: Marginal, scores: Floats) -> Floats:
    """Its values (m, d + 1). Quantiles are dear, and most steps leave most inputs as they are."""
    moves = np.diff(scores, prepend=np.inf) != 0
    latest: Indices = moves.cumsum().reshape(scores.shape) - 1
    return marginal.from_scores(scores[moves])[latest]
