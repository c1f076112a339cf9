"""The fitted model of one output: a weighted mixture of components."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.kernels import KERNELS
from gpserve_engine.gp.transforms import Log
from gpserve_engine.models.support import Domain

LARGEST_INPUT = 1e120  # queries are held within this, well past any run, so that nothing overflows


@dataclass(frozen=True)
class Prediction:
    """Each (m,). The interval is central, and lopsided about the mean under a transform."""

    mean: Floats
    std: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Notice:
    code: str
    message: str


@dataclass(frozen=True)
class Model:
    components: tuple[Component, ...]  # heaviest first; the weights sum to 1
    runs: Runs  # the usable runs, in the order of the posteriors' rows
    failed_runs: int = 0
    warnings: tuple[Notice, ...] = ()
    explanation: tuple[str, ...] = ()  # what was chosen and why, a sentence each

    @cached_property
    def domain(self) -> Domain:
        transforms = [each.hyperparameters.input_transforms for each in self.components]
        return Domain.of(self.runs, transforms)

    @cached_property
    def weights(self) -> Floats:
        return np.array([each.weight for each in self.components])

    @property
    def calibrated(self) -> bool:
        return self.components[0].inflation is not None

    @property
    def nbytes(self) -> int:
        """The memory that the model holds once prepared."""
        count, inputs = len(self.runs), len(self.runs.x.T)
        return 8 * count * ((count + 2 * inputs + 4) * len(self.components) + inputs + 3)

    @cached_property
    def operations_per_point(self) -> int:
        """The rough cost of one more point in `predict`, in floating-point operations."""
        count, inputs = len(self.runs), len(self.runs.x.T)
        kernels = [KERNELS[each.hyperparameters.kernel] for each in self.components]
        profiles = sum(each.profiles_per_pair(inputs) for each in kernels)
        return count * (len(kernels) * (count + 10 * inputs) + 100 * profiles)

    def prepare(self) -> "Model":
        """Rebuild now what the first prediction would otherwise wait for."""
        self.predict(self.runs.x[:1])
        return self

    def extrapolated(self, x: Floats) -> Flags:
        """Whether each row of x (m, d) lies outside the range of the runs in any input."""
        return self.domain.extrapolated(x)

    def mean(self, x: Floats) -> Floats:
        """The expectation (m,) at x (m, d)."""
        means = [each.mean(bounded(x)) for each in self.components]
        return np.tensordot(self.weights, means, axes=1)

    def gradient(self, x: Floats) -> Floats:
        """The gradient (m, d) of `mean`."""
        gradients = [each.gradient(bounded(x)) for each in self.components]
        return np.tensordot(self.weights, gradients, axes=1)

    def predict(self, x: Floats, level: float = 0.95, include_noise: bool = True) -> Prediction:
        """The distribution of a new evaluation at each row of x (m, d)."""
        x = bounded(x)
        return self.blend(x, [each.latent(x) for each in self.components], level, include_noise)

    def leave_one_out(self, level: float = 0.95) -> Prediction:
        """Predict each of `runs` from the others, known noise included, without refitting.

        The hyperparameters and the calibration have seen every row, so this can flatter.
        """
        latents, repeats = [], self.runs.repeats()
        for each in self.components:
            hyper = each.hyperparameters
            errors, variances = each.posterior.leave_one_out(repeats)
            own = np.maximum(variances - each.posterior.diagonal, 0)
            known = self.runs.known_noise * hyper.output_transform.slope(self.runs.y)
            z = hyper.output_transform.forward(self.runs.y)
            latents.append((z - errors, each.scale * own + known**2))
        return self.blend(self.runs.x, latents, level, include_noise=True)

    def blend(
        self, x: Floats, latents: Sequence[tuple[Floats, Floats]], level: float, include_noise: bool
    ) -> Prediction:
        """Combine each component's `latent`, counting their disagreement as uncertainty."""
        width = float(-ndtri((1 - level) / 2))
        pairs = zip(self.components, latents, strict=True)
        parts = [each.summary(*latent, width, include_noise) for each, latent in pairs]
        doubt = self.doubt(x, [mean for mean, _ in latents])
        if len(parts) == 1 and not np.count_nonzero(doubt):
            return Prediction(
                parts[0].mean, np.sqrt(parts[0].variance), parts[0].lower, parts[0].upper
            )
        means, variances, lowers, medians, uppers = np.array(parts).transpose(1, 0, 2)
        average = self.weights.dot
        mean, median = average(means), average(medians)
        extra = average(np.square(means - mean)) + doubt * doubt
        down = np.sqrt(average(np.square(medians - lowers)) + width**2 * extra)
        up = np.sqrt(average(np.square(uppers - medians)) + width**2 * extra)
        return Prediction(
            mean,
            np.sqrt(average(variances) + extra),
            self.confine(median - down),
            self.confine(median + up),
        )

    def confine(self, values: Floats) -> Floats:
        """Keep the sign that a user has vouched for by asking for a log of the output."""
        transform = self.components[0].hyperparameters.output_transform
        if not (isinstance(transform, Log) and transform.declared):
            return values
        return transform.sign * np.maximum(transform.sign * values, transform.near)

    def doubt(self, x: Floats, latent_means: Sequence[Floats]) -> Floats:
        """The std (m,) added where the inputs or the output have left the range that runs support.

        A transform that suits the data says nothing about what lies past them, however sure the
        process is on its scale. The doubt is taken as one error shared by all points.
        """
        if not self.calibrated:
            return np.zeros(len(x))
        doubt = by_distance = self.domain.doubt(x)
        outside = np.count_nonzero(by_distance)
        for each, mean in zip(self.components, latent_means, strict=True):
            transform = each.hyperparameters.output_transform
            if isinstance(transform, Log) and not transform.declared:
                doubt = doubt + each.weight * transform.departure(mean)
                if outside:
                    doubt += each.weight * by_distance * (transform.magnification(mean) - 1)
        return np.minimum(doubt, 1e150)

    def covariance(self, x: Floats, include_noise: bool = True) -> Floats:
        """The covariance (m, m) of new evaluations; on its diagonal is `predict`'s variance."""
        x = bounded(x)
        mean = self.mean(x)
        doubt = self.doubt(x, [each.posterior.mean(each.points(x)) for each in self.components])
        total = np.outer(doubt, doubt)
        for each in self.components:
            offset = each.mean(x) - mean
            total += each.weight * (each.covariance(x, include_noise) + np.outer(offset, offset))
        return total


def bounded(x: Floats) -> Floats:
    return np.minimum(np.maximum(x, -LARGEST_INPUT), LARGEST_INPUT)
