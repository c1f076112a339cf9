"""The fitted model of a curve or a map.

A run's template is a sum of modes, each times a score, and the encoding turns it into the field.
The scores and the encoding's controls are scalar functions of the inputs, modelled in bands.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices, blocks
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.component import Component
from gpserve_engine.models.alignment import Moments
from gpserve_engine.models.band import Band
from gpserve_engine.models.emulator import Emulator, Notice, Prediction, interval_width
from gpserve_engine.models.encoding import Encoding
from gpserve_engine.models.ensemble import mirrored_normals
from gpserve_engine.models.support import Support

LARGEST_SCORE = 1e30  # scores are near 1; far queries are held within this, and nothing overflows
STEP = 1e-5  # of each input's range, in a gradient
BLOCK_ROWS = 16  # a product with the modes streams all of them, so give it rows to pay for that

# From points (m, d) and the number of a function, its values (m, size).
FieldEnsemble = Callable[[Floats, int], Floats]


@dataclass(frozen=True, kw_only=True)
class Field:
    """Its methods are those of an `Emulator`, with one more axis for the field's values."""

    runs: Runs  # those that it was fitted to; their y is the first mode's score
    encoding: Encoding
    bands: tuple[Band, ...]  # one for each control, and then those of the modes
    band_weights: Floats  # (bands,) the field's mean variance for a unit of each one's
    centre: Floats  # (width,) of the templates
    modes: Floats  # (k, width), in the order of the bands' scores
    truncation: Floats  # (width,) the variance of what the modes leave out, but for noise
    noise: Floats  # (width,) and of the noise that they leave out
    std_factor: float = 1.0  # what calibration multiplies the std of every score by
    failed_runs: int = 0
    screens: bool = False
    set_aside: tuple[int, ...] = ()
    tail_weight: float = 0.0
    warnings: tuple[Notice, ...] = ()
    explanation: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        alignment = self.encoding.alignment
        return len(alignment.lattice.order if alignment else self.centre)

    # Predictions

    def predict(self, x: Floats, level: float = 0.95, include_noise: bool = True) -> Prediction:
        """Each (m, size)."""
        mean, std = self.summary(
            [each.moments(x, include_noise) for each in self.bands], include_noise
        )
        if self.encoding.alignment and not include_noise:
            mean = self.mean(x)
        return self._with_interval(mean, std, level)

    def leave_one_out(
        self, runs: FieldRuns, level: float = 0.95, rows: Indices | None = None
    ) -> Prediction:
        """Predict each of the runs, or of these `rows` of them, from all the others.

        What was fitted has seen every run, so this can flatter.
        """
        places, chosen = runs.scalar(np.zeros(len(runs))), slice(None) if rows is None else rows
        held = (each.held_out(places) for each in self.bands)
        mean, std = self.summary([(means[chosen], stds[chosen]) for means, stds in held])
        return self._with_interval(mean, std, level)

    def mean(self, x: Floats) -> Floats:
        if self.encoding.alignment is None:
            return self.central(x)
        return self.summary([each.moments(x) for each in self.bands])[0]

    def central(self, x: Floats) -> Floats:
        """The field at the scores' means. Draws scatter about it, and it is sharper than `mean`."""
        return self._values(self._means(x))

    def noise_std(self, x: Floats) -> Floats:
        """The std (m, size) of the fitted noise."""
        noisy, quiet = (self.predict(x, include_noise=each).std for each in (True, False))
        return np.sqrt(np.maximum(noisy - quiet, 0)) * np.sqrt(noisy + quiet)

    def truncation_std(self, x: Floats) -> Floats:
        """The std (m, size) that would be left if the scores were known, without noise."""
        return self.summary(self.exact_bands(x), include_noise=False)[1]

    def loadings(self, x: Floats) -> Floats:
        """What an error of one std in each score adds to the field, as (m, scores, size)."""
        stds = [np.repeat(each.moments(x)[1][:, None], len(each), axis=1) for each in self.bands]
        means = self._means(x)
        count = means.shape[1]
        steps = self.std_factor * _held(np.hstack(stds))[:, None] * np.eye(count)
        high, low = (
            self._values((means[:, None] + each).reshape(-1, count)) for each in (steps, -steps)
        )
        return (high - low).reshape(len(x), count, -1) / 2

    def exact_bands(self, x: Floats) -> list[Moments]:
        """What `summary` takes, if the scores were known to be their means."""
        return [(each.mean(x), np.zeros(len(x))) for each in self.bands]

    def gradient(self, x: Floats) -> Floats:
        """Of `mean`, as (m, size, d)."""
        return self._gradients(x)[0]

    def std_gradient(self, x: Floats) -> Floats:
        return self._gradients(x)[1]

    def summary(self, bands: Sequence[Moments], include_noise: bool = True) -> Moments:
        """The field's mean and std (m, size), from the means and the std of each band."""
        count, controls = len(bands[0][1]), self.encoding.controls
        means = _held(np.hstack([each for each, _ in bands]))
        variances = (self.std_factor * _held(np.column_stack([each for _, each in bands]))) ** 2
        left_out = self.truncation + self.noise * include_noise
        mean, std = np.empty((2, count, self.size))
        for rows in blocks(count, len(self.centre), at_least=BLOCK_ROWS):
            template = self.centre + means[rows, controls:] @ self.modes
            variance = variances[rows, controls:] @ self.profiles + left_out
            mean[rows], std[rows] = self.encoding.summary(
                (template, variance), (means[rows, :controls], variances[rows, :controls])
            )
        return np.clip(mean, *self.bounds, out=mean), std

    @cached_property
    def profiles(self) -> Floats:
        """The template's variance (bands of modes, width) for a unit of each band's."""
        ends = np.cumsum([len(each) for each in self.bands[self.encoding.controls :]])
        sums = [np.einsum("kj,kj->j", each, each) for each in np.split(self.modes, ends[:-1])]
        return np.array(sums)

    def _with_interval(self, mean: Floats, std: Floats, level: float) -> Prediction:
        found = Prediction.normal(mean, std, interval_width(level, self.tail_weight))
        lower, upper = (np.clip(each, *self.bounds) for each in (found.lower, found.upper))
        return replace(found, lower=lower, upper=upper)

    def _gradients(self, x: Floats) -> Moments:
        """Of the mean and the std. Differences of a band are noisy, so its tangent stands in."""
        at = [each.moments(x) for each in self.bands]
        slopes = [(each.gradient(x), each.guide.std_gradient(x)) for each in self.bands]
        widths, gradients = self.support.upper - self.support.lower, []
        for j, step in enumerate(STEP * np.where(widths > 0, widths, 1)):
            high, low = (
                self.summary(
                    [
                        (mean + move * of_mean[..., j], std + move * of_std[..., j])
                        for (mean, std), (of_mean, of_std) in zip(at, slopes, strict=True)
                    ]
                )
                for move in (step, -step)
            )
            gradients.append(np.subtract(high, low) / (2 * step))
        of_mean, of_std = np.stack(gradients, axis=-1)
        return of_mean, of_std

    # Joint draws

    def paths(self, x: Floats, count: int, seed: int) -> Floats:
        """Exact draws (count, m, size) of the field without its noise."""
        return self._paths(x, count, seed, prior=False)

    def prior_paths(self, x: Floats, count: int, seed: int) -> Floats:
        return self._paths(x, count, seed, prior=True)

    def _paths(self, x: Floats, count: int, seed: int, *, prior: bool) -> Floats:
        random = np.random.default_rng(seed)
        draws = [
            each.deviations(x, count, int(random.integers(2**62)), prior=prior)
            for each in self.bands
        ]
        scores = _held(np.concatenate(draws, axis=2))
        if not prior:
            scores = self._means(x) + self.std_factor * scores
        left_out = np.repeat(random.standard_normal(count), len(x))
        return self._values(scores.reshape(len(left_out), -1), left_out).reshape(count, len(x), -1)

    def ensemble(self, x: Floats, count: int, random: np.random.Generator) -> FieldEnsemble:
        """`count` functions that the simulator could be. Ask all at the same points in turn."""
        parts = [each.ensemble(x, random) for each in self.bands]
        left_out = mirrored_normals(-(-count // 2), 1, random).reshape(2, -1).T.ravel()
        last: dict[bytes, tuple[Floats, list[Callable[[int], Floats]]]] = {}

        def values(x: Floats, k: int) -> Floats:
            if (key := x.tobytes()) not in last:
                last.clear()
                last[key] = self._means(x), [each(x) for each in parts]
            means, draws = last[key]
            deviations = _held(np.hstack([each(k) for each in draws]))
            return self._values(means + self.std_factor * deviations, np.full(len(x), left_out[k]))

        return values

    def _means(self, x: Floats) -> Floats:
        return _held(np.hstack([each.mean(x) for each in self.bands]))

    def _values(self, scores: Floats, left_out: Floats | None = None) -> Floats:
        """The fields (m, size) at scores (m, k), plus the truncation at its normal scores (m,)."""
        controls, values = self.encoding.controls, np.empty((len(scores), self.size))
        for rows in blocks(len(scores), len(self.centre), at_least=BLOCK_ROWS):
            template = self.centre + scores[rows, controls:] @ self.modes
            if left_out is not None:
                template += np.outer(left_out[rows], np.sqrt(self.truncation))
            values[rows] = self.encoding.values(template, scores[rows, :controls])
        return np.clip(values, *self.bounds, out=values)

    # Where it holds

    @property
    def bounds(self) -> tuple[float, float]:
        return self.runs.bounds

    @cached_property
    def support(self) -> Support:
        """That of the heaviest score, which knows what the design cannot show."""
        return self.scores[0].support

    def extrapolated(self, x: Floats) -> Flags:
        return self.support.extrapolated(x)

    # What it costs

    @property
    def nbytes(self) -> int:
        arrays = self.modes.nbytes + self.centre.nbytes * (len(self.bands) + 5)
        return arrays + sum(each.nbytes for each in self.bands)

    @property
    def operations_per_point(self) -> int:
        each_value = 2 * (len(self.modes) + len(self.bands)) + (
            1_000 if self.encoding.alignment else 100
        )
        return sum(each.operations_per_point for each in self.bands) + len(self.centre) * each_value

    def path_operations(self, points: int) -> int:
        return sum(each.guide.path_operations(points) for each in self.bands)

    def prepare(self) -> Self:
        self.predict(self.runs.x[:1])
        return self

    # What it is made of

    @property
    def scores(self) -> tuple[Emulator, ...]:
        """The bands' guides, heaviest first."""
        return tuple(self.bands[k].guide for k in self._ranking)

    @property
    def score_weights(self) -> Floats:
        """The field's variance, averaged over its values, for a unit of each score's variance."""
        return self.band_weights[self._ranking]

    @property
    def processes(self) -> tuple[Component, ...]:
        """Those of the heaviest score."""
        return self.scores[0].processes

    @cached_property
    def _ranking(self) -> Indices:
        """The bands, by about how much of the field's variation their guides make."""
        variances = np.array([each.guide.runs.y.var() / len(each) for each in self.bands])
        return np.argsort(-variances * self.band_weights, kind="stable")


def _held(scores: Floats) -> Floats:
    return np.clip(scores, -LARGEST_SCORE, LARGEST_SCORE)
