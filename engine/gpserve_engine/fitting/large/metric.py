"""Fit the distance between points, and the noise, by the likelihood of clusters of neighbours.

A random subset cannot show what is finer than its own spacing. Clusters can, and taken as
independent they cost little: this is a composite likelihood. So many rows can also pay for a whole
matrix in place of length scales, which finds outputs that vary along combinations of the inputs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import exp, log

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.spatial.distance import cdist

from gpserve_engine.arrays import Floats
from gpserve_engine.gp import linalg
from gpserve_engine.gp.kernels import Kernel, Radial
from gpserve_engine.gp.posterior import NUGGET, Factor
from gpserve_engine.threads import in_threads

EVALUATIONS = 30
TOLERANCE = 2e-3  # in nats for each row, over two steps
LARGEST_STRETCH = 6.0  # a log
LOG_WHITE_RANGE = (log(NUGGET) - 2, 8.0)
EVIDENCE_FOR_WHITE = 4.0  # in nats


@dataclass(frozen=True)
class Metric:
    """The covariance is variance (kernel(u axes, u' axes) + white), plus any known noise."""

    kernel: Kernel
    axes: Floats  # (d, d)
    variance: float
    white: float
    cost: float = np.inf  # the negative log likelihood of one row

    @property
    def innovation(self) -> float:
        """The typical std of a row, given some of its cluster."""
        return exp(self.cost - 0.5)


@dataclass(frozen=True)
class Clusters:
    """Each array is (k, rows, ...)."""

    points: Floats
    values: Floats
    known_variance: Floats
    has_level: bool  # each cluster has an unknown mean; otherwise it is 0

    def fit(self, start: Metric, *, mix: bool = False) -> Metric:
        """Stretch the start's axes, and if `mix`, mix them too."""
        d = len(start.axes)
        points = (self.points - self.points.mean(axis=1, keepdims=True)) @ start.axes
        clusters, is_free = replace(self, points=points), np.eye(d, dtype=bool) | mix

        def metric(parameters: Floats) -> Metric:
            axes = np.zeros((d, d))
            axes[is_free] = parameters[2:]
            stretches = np.exp(axes.diagonal())
            np.fill_diagonal(axes, 1)
            variance, white = start.variance * exp(parameters[0]), exp(parameters[1])
            return Metric(start.kernel, axes * stretches, variance, white)

        def cost(parameters: Floats) -> tuple[float, Floats]:
            found, by_logs, by_axes = clusters._evaluate(metric(parameters))
            by_mixing = by_axes * found.axes.diagonal()
            np.fill_diagonal(by_mixing, np.vecdot(by_axes.T, found.axes.T))
            return found.cost, np.append(by_logs, by_mixing[is_free])

        first = np.zeros(2 + is_free.sum())
        first[1] = np.clip(log(start.white + 1e-300), *LOG_WHITE_RANGE)
        # With every bound given, L-BFGS-B would take the whole gradient as its first step.
        bounds = [
            (None, 30),
            LOG_WHITE_RANGE,
            *[(-LARGEST_STRETCH, LARGEST_STRETCH)] * is_free.sum(),
        ]
        options = {"maxfun": EVALUATIONS, "ftol": 0, "gtol": 0}
        costs = [np.inf]

        def stop_when_level(intermediate_result: OptimizeResult) -> None:
            costs.append(intermediate_result.fun)
            if len(costs) > 3 and costs[-3] - costs[-1] < TOLERANCE:
                raise StopIteration

        best = minimize(
            cost,
            first,
            method="L-BFGS-B",
            jac=True,
            bounds=bounds,
            options=options,
            callback=stop_when_level,
        ).x
        found = clusters._evaluate(metric(best))[0]
        quiet = clusters._evaluate(replace(found, white=0.0))[0]
        if (quiet.cost - found.cost) * self.values.size < EVIDENCE_FOR_WHITE:
            found = quiet
        return replace(found, axes=start.axes @ found.axes)

    def _evaluate(self, metric: Metric) -> tuple[Metric, Floats, Floats]:
        """With its cost; and the gradient in the logs of variance and white, and in the axes.

        Where no noise is known, the variance takes its best value, which has a closed form.
        """
        tried = in_threads(partial(self._terms, metric), range(len(self.values)))
        if len(terms := [each for each in tried if each is not None]) < len(tried):
            return replace(metric, cost=1e3), np.zeros(2), np.zeros_like(metric.axes)
        of_determinant, of_misfit = np.sum(terms, axis=0) / self.values.size
        freedom, variance = 1 - self.has_level / self.values.shape[1], metric.variance
        is_profiled = not self.known_variance.any()
        if is_profiled:
            variance = max(of_misfit[0] / freedom, 1e-300)
        total = (of_determinant + of_misfit / variance) / 2
        by_variance = 0 if is_profiled else total[1] + (freedom - of_misfit[0] / variance) / 2
        found = replace(metric, variance=variance, cost=total[0] + freedom * log(variance) / 2)
        return found, np.array([by_variance, total[2]]), total[3:].reshape(metric.axes.shape)

    def _terms(self, metric: Metric, cluster: int) -> Floats | None:
        """log |K| and z' P z, each followed by its derivatives: equation (5.9) in two parts."""
        inputs, z = self.points[cluster], self.values[cluster]
        known = np.minimum(self.known_variance[cluster] / metric.variance, 1e60)
        matrix, pulls = _correlation(metric.kernel, inputs @ metric.axes)
        matrix.flat[:: len(z) + 1] += known + metric.white + NUGGET
        if (factor := Factor.of(matrix, np.ones((len(z), int(self.has_level))))) is None:
            return None
        alpha, _, misfit = factor.solve(z - self.has_level * z.mean())
        determinant = factor.log_determinant()
        # Unlike `into_precision`, this lets other threads run meanwhile.
        root = linalg.solve_rows(factor.lower, np.eye(len(z), order="F"))
        root -= (root @ factor.span) * factor.span.T if self.has_level else 0
        precision = root @ root.T

        def with_derivatives(value: float, weights: Floats) -> Floats:
            """Each is the sum of `weights` times the derivative of K."""
            on_diagonal = -weights.diagonal() @ known, weights.trace() * metric.white
            return np.append([value, *on_diagonal], 2 * inputs.T @ pulls(weights))

        return np.array(
            [
                with_derivatives(determinant, precision),
                with_derivatives(misfit, -np.outer(alpha, alpha)),
            ]
        )


def _correlation(kernel: Kernel, points: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
    """K, and what gives the sum (n, d) over l of weights_il dk(u_i, u_l)/du_i."""
    if not isinstance(kernel, Radial):
        slopes = kernel.slopes(points, points)
        return kernel.cross(points, points), lambda weights: np.vecdot(slopes, weights).T
    decay = np.empty((len(points), len(points)))
    matrix = kernel.profile(cdist(points, points, "sqeuclidean"), decay)
    np.fill_diagonal(decay, 0)  # these terms would cancel, and cost digits

    def pulls(weights: Floats) -> Floats:
        weights = weights * decay
        return np.asarray(weights @ points - weights.sum(axis=1, keepdims=True) * points)

    return matrix, pulls
