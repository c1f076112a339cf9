"""Choose the process for what the surface misses, its neighbourhood, and its calibration."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import exp

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.fitting.calibration import LARGEST_MARGIN, MARGIN_BY_ROWS
from gpserve_engine.fitting.large.clusters import Cloud
from gpserve_engine.fitting.large.metric import Clusters, Metric
from gpserve_engine.fitting.large.surface import loss
from gpserve_engine.fitting.sketch import log_densities
from gpserve_engine.gp.kernels import MATERN32, MATERN52, SQUARED_EXPONENTIAL
from gpserve_engine.gp.neighbours import Kriged
from gpserve_engine.models.detail import LARGEST_NEIGHBOURHOOD, Detail, DetailProcess, Neighbourhood
from gpserve_engine.models.emulator import interval_width

SIZES = (32, 64, 128, LARGEST_NEIGHBOURHOOD)  # the first serves analyses, and the second trials
# Of the output's std. A surface that misses by more may have taken detail for noise, and its scales
# then say nothing of that detail.
MUCH_MISSED = 0.08
SLACK = 0.04  # the share of the error that is given up for a smaller neighbourhood
MISFIT_WEIGHTS = (1e30, 30.0, 3.0)
COVERAGE = 0.96  # of two stds: a little above the normal's, for the chance in the tuning runs
MOST_UNEVEN = 3.0  # the root mean square error over the median one; 1.5 for normal noise
INFLATIONS = (1e-12, 1e12)
FREAKS = 0.002  # of the runs
TAIL_WEIGHTS = np.linspace(0, 0.45, 10)


@dataclass(frozen=True)
class Tuning:
    """Runs that neither the surface nor the detail holds. Each is (k,), on the latent scale."""

    inputs: Floats  # (k, d) scaled
    residuals: Floats  # of the surface
    surface_std: Floats
    known_variance: Floats
    slopes: Floats  # of the latent scale
    least_gain: float
    groups: int  # the steps of a sweep share one error, and so count as one run

    def loss(self, mean: Floats | float) -> float:
        return loss((self.residuals - mean) / self.slopes)


@dataclass(frozen=True)
class Calibrated:
    process: DetailProcess
    neighbourhood: Neighbourhood
    errors: Floats  # (k,) of the tuning runs, in the output's units
    scores: Floats  # (k,) their sizes, in stds
    log_density: float
    white_share: float  # of their typical variance
    is_even: bool  # their sizes are as alike as those of noise, and not ruled by a few

    @property
    def tail_weight(self) -> float:
        """That with which the 50% interval holds half of them."""
        widths = np.array([interval_width(0.5, each) for each in TAIL_WEIGHTS.tolist()])
        return float(TAIL_WEIGHTS[np.abs(widths - np.median(self.scores)).argmin()])


def choose_detail(plain: Detail, values: Floats, tuning: Tuning) -> tuple[Calibrated, Calibrated]:
    """For predictions, and for analyses. `plain` is white noise; `values` (n,) are the output's."""
    if not plain.residuals.any():
        return (_calibrated(plain, 0, tuning),) * 2
    candidates = (replace(plain, process=each) for each in _processes(plain, values))
    best = min(candidates, key=lambda each: tuning.loss(each.at(tuning.inputs, SIZES[1]).mean))
    found: list[Calibrated] = []
    for size in SIZES:
        found.append(_calibrated(best, size, tuning))
        if len(found) > 2 and loss(found[-1].errors) > loss(found[-2].errors):
            break
    least = min(loss(each.errors) for each in found)
    # Noise is no part of what a larger neighbourhood could gain.
    enough = least * (1 + SLACK * (1 - found[-1].white_share))
    chosen = next(each for each in found if loss(each.errors) <= enough)
    without = _calibrated(plain, 0, tuning)
    # As accurate as none, neighbours may still tell where the error is large.
    is_sharper = chosen.log_density > without.log_density + 0.05
    if _is_clearly_less(chosen.errors, without.errors) or (
        is_sharper and loss(chosen.errors) < (1 + SLACK) * loss(without.errors)
    ):
        return chosen, min(found[0], without, key=lambda each: loss(each.errors))
    return without, without


def _is_clearly_less(errors: Floats, others: Floats) -> bool:
    """Whether errors (k,) are smaller than others at the same runs, by more than chance."""
    gains = np.abs(others) - np.abs(errors)
    return bool(gains.mean() > gains.std() / np.sqrt(len(gains)) and loss(errors) < loss(others))


def _processes(plain: Detail, values: Floats) -> Iterator[DetailProcess]:
    """Those that suit the output itself, and those that suit the residuals.

    With the output's own kernel, kriging the residuals corrects a local fit by all that the surface
    knows. Where there is noise or the output has two scales, the residuals' own kernel does better.
    """
    output = Cloud(plain.inputs, values, plain.known_variance)
    residuals = replace(output, values=plain.residuals, has_level=False)
    start = Metric(MATERN52, output.audible_axes() / 2, float(values.var()), 1e-5)
    found = output.with_mixed_axes(_best_kernel(output.clusters(start.axes), start))
    found.append(residuals.fit_fine(found[-1].axes))
    if plain.residuals.std() > MUCH_MISSED * values.std():
        found += residuals.with_mixed_axes(residuals.fit_fine(residuals.even_axes()))
    some, least = plain.inputs[:: 1 + len(values) // 5_000], 1e-12 * float(plain.residuals.var())
    for each in found:
        variance = max(each.variance, least)  # every cluster may lie where the output is flat
        yield DetailProcess(each.kernel, _principal(each.axes, some), variance, each.white)


def _best_kernel(clusters: Clusters, start: Metric) -> Metric:
    """The start's, a smoother one or, if that is worse, a rougher one."""
    first = clusters.fit(start)
    for kernel in (SQUARED_EXPONENTIAL, MATERN32):
        axes = first.axes * exp(first.kernel.log_scale_shift - kernel.log_scale_shift)
        if (other := clusters.fit(replace(first, kernel=kernel, axes=axes))).cost < first.cost:
            return other
    return first


def _principal(axes: Floats, inputs: Floats) -> Floats:
    """The same distances, on the axes along which the runs spread: a k-d tree cuts along those."""
    points = (inputs - inputs.mean(axis=0)) @ axes
    return np.asarray(axes @ np.linalg.eigh(points.T @ points)[1])


def _calibrated(detail: Detail, size: int, tuning: Tuning) -> Calibrated:
    kriged = detail.at(tuning.inputs, size)
    misfit = float(np.median(kriged.misfit / np.maximum(kriged.rows, 1))) or 1.0
    usual = Neighbourhood(
        size,
        misfit=misfit,
        largest_std=_largest_usual(tuning.surface_std),
        largest_variance=float(kriged.variance.max()),
        least_gain=tuning.least_gain,
    )
    tried = (replace(usual, misfit_weight=each) for each in MISFIT_WEIGHTS)
    found = (_inflated(detail.process, each, kriged, tuning) for each in tried)
    return max(found, key=lambda each: each.log_density)


def _largest_usual(stds: Floats) -> float:
    """A stray run far from the others, as at a rare level, calibrates nothing for its like."""
    return float(min(stds.max(), 10 * np.quantile(stds, 0.9)))


def _inflated(
    process: DetailProcess, neighbourhood: Neighbourhood, kriged: Kriged, tuning: Tuning
) -> Calibrated:
    errors, margin = (
        tuning.residuals - kriged.mean,
        min(MARGIN_BY_ROWS / tuning.groups, LARGEST_MARGIN),
    )

    def spread(neighbourhood: Neighbourhood) -> tuple[Floats, Floats]:
        """The stds of the errors, and of the white part of them."""
        gain, detail, white = neighbourhood.errors(process, kriged, tuning.surface_std)
        white = np.sqrt(white**2 + tuning.known_variance)
        return np.sqrt((gain * tuning.surface_std) ** 2 + detail**2 + white**2), white

    for _ in range(3):  # the inflation does not act on every part
        scores = np.sort(np.abs(errors) / spread(neighbourhood)[0])
        # Errors that are rare but not freaks, such as 1 run in 100, must count in a std too.
        usual = scores[: len(scores) - int(FREAKS * len(scores))]
        factor = max(np.quantile(scores, COVERAGE), np.sqrt(np.mean(usual**2))) / 2 * exp(margin)
        inflation = np.clip(neighbourhood.inflation * factor**2, *INFLATIONS)
        neighbourhood = replace(neighbourhood, inflation=float(inflation))
    stds, white = spread(neighbourhood)
    return Calibrated(
        process,
        neighbourhood,
        errors / tuning.slopes,
        np.abs(errors) / stds,
        float(log_densities(np.abs(errors) / stds, stds).mean()),
        float(np.median(white / stds) ** 2),
        bool(np.sqrt(np.mean(errors**2)) < MOST_UNEVEN * np.median(np.abs(errors))),
    )
