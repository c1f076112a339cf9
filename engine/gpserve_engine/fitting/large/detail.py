"""Choose the process for what the surface misses, its neighbourhood, and its calibration."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import exp

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.fitting.calibration import LARGEST_MARGIN, MARGIN_BY_ROWS
from gpserve_engine.fitting.large.metric import Clusters, Metric, nearest_rows
from gpserve_engine.fitting.large.surface import audible_axes, loss
from gpserve_engine.fitting.sketch import log_densities
from gpserve_engine.gp.kernels import MATERN32, MATERN52, SQUARED_EXPONENTIAL
from gpserve_engine.gp.neighbours import Kriged
from gpserve_engine.models.detail import LARGEST_NEIGHBOURHOOD, Detail, DetailProcess, Neighbourhood
from gpserve_engine.models.emulator import interval_width

CLUSTERS = 24
SIZES = (32, 64, 128, LARGEST_NEIGHBOURHOOD)  # of a neighbourhood; the first serves analyses
TRIAL_SIZE = 64
MUCH_MISSED = 0.08  # of the output's std
SLACK = 0.04  # the share of the error that is given up for a smaller neighbourhood
MISFIT_WEIGHTS = (1e30, 30.0, 3.0)
COVERAGE = 0.96  # of two stds: a little above the normal's, for the chance in the tuning runs
INFLATIONS = (1e-12, 1e12)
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

    @property
    def shows_noise(self) -> bool:
        """If the white part is most of the error, and is not there for the sake of a few runs."""
        return self.white_share > 0.5 and self.neighbourhood.inflation > 0.25

    @property
    def tail_weight(self) -> float:
        """That with which the 50% interval holds half of them."""
        widths = np.array([interval_width(0.5, each) for each in TAIL_WEIGHTS.tolist()])
        return float(TAIL_WEIGHTS[np.abs(widths - np.median(self.scores)).argmin()])


def choose_detail(
    plain: Detail, values: Floats, tuning: Tuning, random: np.random.Generator
) -> tuple[Calibrated, Calibrated]:
    """For predictions, and for analyses. `plain` is white noise; `values` (n,) are the output's."""
    if not plain.residuals.any():
        return (_calibrated(plain, 0, tuning),) * 2
    candidates = (replace(plain, process=each) for each in _processes(plain, values, random))
    best = min(candidates, key=lambda each: tuning.loss(each.at(tuning.inputs, TRIAL_SIZE).mean))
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
    gains = np.abs(without.errors) - np.abs(chosen.errors)
    is_clear = gains.mean() > gains.std() / np.sqrt(len(gains))
    if is_clear or chosen.log_density > without.log_density + 0.05:
        return chosen, found[0]
    return without, without


def _processes(
    plain: Detail, values: Floats, random: np.random.Generator
) -> Iterator[DetailProcess]:
    """Those that suit the output itself, and one that suits the residuals.

    With the output's own kernel, kriging the residuals corrects a local fit by all that the surface
    knows. Where there is noise or the output has two scales, the residuals' own kernel does better.
    """
    inputs, variance = plain.inputs, float(values.var())
    starts = [audible_axes(inputs)]
    if plain.residuals.var() > MUCH_MISSED**2 * variance:
        # The surface may have taken detail for noise, and its scales then say nothing of that.
        starts.append(np.diag(1 / np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), 1)))
    for axes in starts:
        rows = nearest_rows(inputs @ axes, [len(inputs)] * CLUSTERS, random)
        output = Clusters(inputs[rows], values[rows], plain.known_variance[rows], has_level=True)
        if axes is starts[0]:
            best = _best_kernel(output, Metric(MATERN52, axes / 2, variance, 1e-5))
        else:
            best = _best_kernel(output, Metric(MATERN52, axes / output.radius(axes), variance, 0.1))
        found = [best, *output.rotated(best)]
        axes = found[-1].axes / output.radius(found[-1].axes)
        residuals = replace(output, values=plain.residuals[rows], has_level=False)
        found.append(residuals.fit(Metric(MATERN52, axes, float(plain.residuals.var()), 0.1)))
        for each in found:
            principal = _principal(each.axes, inputs[rows.ravel()])
            yield DetailProcess(each.kernel, principal, each.variance, each.white)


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
        largest_std=float(tuning.surface_std.max()),
        least_gain=tuning.least_gain,
    )
    tried = (replace(usual, misfit_weight=each) for each in MISFIT_WEIGHTS)
    found = (_inflated(detail.process, each, kriged, tuning) for each in tried)
    return max(found, key=lambda each: each.log_density)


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
        factor = np.quantile(np.abs(errors) / spread(neighbourhood)[0], COVERAGE) / 2 * exp(margin)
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
    )
