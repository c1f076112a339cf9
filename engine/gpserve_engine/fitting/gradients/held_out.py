"""What a process makes of some derivatives from all its other data: of an input, or of a run."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import pinvh

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.component import Component, Hyperparameters
from gpserve_engine.gp.enhanced import EnhancedPosterior
from gpserve_engine.gp.linalg import mirrored
from gpserve_engine.gp.partials import Partials


class RunScores(NamedTuple):
    """How each run's gradient compares with its prediction. Each is (n,), and 0 if it has none."""

    scores: Floats  # the root mean square of its errors, in stds
    ratios: Floats  # of its size to the prediction's
    cosines: Floats  # of the angle between the two


@dataclass(frozen=True)
class HeldOutGradients:
    partials: Partials
    data: Floats  # (n + r,) in stds of the process
    precision: Floats  # P
    units: Floats  # (r,) what turns a derivative's row into a slope over its input's range

    @classmethod
    def of(cls, hyper: Hyperparameters, runs: Runs) -> "HeldOutGradients | None":
        posterior = Component.condition(hyper, runs).posterior
        if not isinstance(posterior, EnhancedPosterior):
            return None
        partials, factor = posterior.partials, posterior.factor
        precision = mirrored(factor.into_precision(factor.trend_precision()).T)
        values = hyper.output_transform.forward(runs.y)
        slopes = partials.observed(hyper.latent_gradients(runs))
        data = np.append(values - np.median(values), slopes) / hyper.variance**0.5
        return cls(
            partials, data, precision, partials.stds * np.ptp(runs.x, axis=0)[partials.inputs]
        )

    def factors(self) -> tuple[Floats, Floats]:
        """The multiple (d,) of their prediction that each input's derivatives are closest to.

        Also roughly what that factor would gain in log likelihood (d,).
        """
        (inputs, count), alpha = self.partials.known.shape, self.precision @ self.data
        factors, gains = np.ones(inputs), np.zeros(inputs)
        for j, own in self.partials.by_input():
            rows = slice(count + own.start, count + own.stop)
            precision, given = self.precision[rows, rows], self.data[rows]
            errors = pinvh(precision) @ alpha[rows]
            predicted = given - errors
            if (size := predicted @ precision @ predicted) > 0:
                factors[j] = given @ precision @ predicted / size
                left = given - factors[j] * predicted
                before, after = (max(each @ precision @ each, 1e-30) for each in (errors, left))
                gains[j] = (len(given) - 1) / 2 * np.log(before / after)
        return factors, gains

    def runs(self, out: Flags) -> RunScores:
        """Each row from all the others, but for the gradients of the runs that are `out` (n,)."""
        count, run = len(out), self.partials.runs
        rows = count + np.flatnonzero(out[run])
        data = self.data.copy()
        data[rows] = 0  # they may be so large that their round-off alone would spoil the rest
        alpha, cross = self.precision @ data, self.precision[rows]
        covariance = pinvh(cross[:, rows])
        predicted = -covariance @ alpha[rows]
        left = self.precision.diagonal() - np.einsum("ij,ij->j", cross, covariance @ cross)
        variances = 1 / np.maximum(left, 1e-30)
        errors = (alpha + predicted @ cross) * variances
        errors[rows], variances[rows] = self.data[rows] - predicted, covariance.diagonal()
        expected = self.data - errors
        expected[rows] = predicted

        def dot(a: Floats, b: Floats) -> Floats:
            return np.asarray(np.bincount(run, a * b, count))

        scores = (errors / np.sqrt(np.maximum(variances, 1e-30)))[count:]
        scores = np.sqrt(dot(scores, scores) / np.maximum(np.bincount(run, minlength=count), 1))
        given, expected = (each[count:] * self.units for each in (self.data, expected))
        size, expected_size = (np.sqrt(dot(each, each)) + 1e-100 for each in (given, expected))
        return RunScores(scores, size / expected_size, dot(given, expected) / size / expected_size)
