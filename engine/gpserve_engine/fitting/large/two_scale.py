"""Fit the surface and then the detail, and calibrate both on runs that neither has seen."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.data.subsets import set_apart, thinned
from gpserve_engine.fitting.blending import fit_blend
from gpserve_engine.fitting.explanation import explain_noise
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.grids import rows_at_some_levels
from gpserve_engine.fitting.large.detail import Tuning, choose_detail
from gpserve_engine.fitting.large.surface import choose_hyperparameters, loss
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.gp.component import Hyperparameters
from gpserve_engine.gp.kernels import MATERN52
from gpserve_engine.gp.transforms import Identity, Log, Transform
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.bounded import bounded_by
from gpserve_engine.models.detail import Detail, DetailProcess
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.surfaces import enriched_surface, inducing_surface, surface_mean
from gpserve_engine.models.two_scale import TwoScale
from gpserve_engine.wording import percent

NEARLY_ALL = 0.9  # of the runs; a surface that has seen so many is not fitted again to all
MOSTLY_WHITE = 0.5  # of the held-out variance; less may as well be detail
ROUND_OFF = 1e-5  # of the output's std; a smaller error is not taken for noise


def fit_two_scale(
    runs: Runs, pilot: Emulator, options: FitOptions, progress: Callable[[float], None]
) -> Fitted:
    """From usable runs, and one surface or some branches that were fitted to a sample of them."""
    random = np.random.default_rng(options.seed)
    if not len(tuned := rows_at_some_levels(runs, random)):
        tuned = set_apart(runs)[1]
    is_fitted, groups = ~np.isin(np.arange(len(runs)), tuned), len(np.unique(runs.groups[tuned]))
    tuned = thinned(tuned)
    fitted, held = runs.take(is_fitted), runs.take(tuned)

    smooth = pilot if isinstance(pilot, Blend) else fit_blend(pilot.runs, options).model
    hyper = choose_hyperparameters(smooth.processes[0].hyperparameters, fitted, held, options)
    progress(0.2)
    surface, transform = _surface(hyper, pilot, fitted, held)
    z, slopes = transform.forward(runs.y), transform.slope(runs.y)
    residuals, known = z - surface_mean(surface, runs.x), (runs.known_noise * slopes) ** 2
    progress(0.6)

    inputs, surface_std = surface.scaled_inputs(runs.x), surface.summarise(held.x, 0.0, True).std
    plain = Detail(
        _white(inputs.shape[1], residuals[tuned], known[tuned], z), inputs, residuals, known
    )
    tuning = Tuning(
        inputs[tuned],
        residuals[tuned],
        surface_std,
        known[tuned],
        slopes[tuned],
        float(not isinstance(surface, Blend)),
        groups,
    )
    fine, coarse = choose_detail(plain.take(is_fitted), z[is_fitted], tuning)
    error = float(np.sqrt(np.mean(fine.errors**2)))
    is_noisy = options.noise not in ("none", 0)
    if options.noise == "auto":
        # The surface misses noise in the runs that it has seen, as much as in the others.
        seen = np.std((residuals / slopes)[is_fitted])
        is_noisy = fine.white_share > MOSTLY_WHITE and fine.is_even
        is_noisy &= bool(ROUND_OFF * runs.y.std() < error < 2 * seen)
    model = TwoScale(
        parts=(surface,),
        runs=runs,
        transform=transform,
        surface_noise=hyper.noise,
        process=fine.process,
        residuals=residuals,
        is_noisy=is_noisy and not runs.is_constant,
        fine=fine.neighbourhood,
        coarse=coarse.neighbourhood,
        tail_weight=fine.tail_weight,
    )
    if is_fitted.mean() < NEARLY_ALL:
        model = model.condition(runs)
    return Fitted(replace(model, explanation=tuple(_explain(model, error, options))), error)


def _explain(model: TwoScale, error: float, options: FitOptions) -> Iterator[str]:
    runs, hyper = model.runs, model.processes[0].hyperparameters
    if runs.is_constant:
        return
    yield (
        f"Runs that were kept apart from the fit are missed by {percent(error / runs.y.std())} of "
        "the output's std. The intervals are calibrated on them."
    )
    if any(map(_is_oblique, (hyper.mixing, model.process.axes))):
        yield "The output varies along combinations of the inputs, so the kernel's axes mix them."
    if isinstance(model.transform, Log) and not model.transform.declared:
        yield "The output is modelled on a shifted log scale."
    yield from explain_noise(model.processes[0], runs.y, options)


def _is_oblique(axes: Floats | None) -> bool:
    if axes is None:
        return False
    lengths = np.linalg.norm(axes, axis=1)
    return bool(np.abs(np.triu(axes @ axes.T / np.outer(lengths, lengths), 1)).max() > 0.1)


def _surface(
    hyper: Hyperparameters, pilot: Emulator, runs: Runs, tuning: Runs
) -> tuple[Emulator, Transform]:
    """A smooth one, unless the pilot's branches do better; and the transform that it models."""
    smooth, transform = inducing_surface(hyper, runs), hyper.output_transform
    if not isinstance(pilot, Blend):
        branches = enriched_surface(bounded_by(pilot), runs)
        expected = branches.mean(tuning.x), transform.inverse(smooth.mean(tuning.x))
        if loss(tuning.y - expected[0]) < loss(tuning.y - expected[1]):
            return branches, Identity()
    return smooth, transform


def _white(axes: int, residuals: Floats, known_variance: Floats, z: Floats) -> DetailProcess:
    """The residuals as white noise, beyond what is known; with next to no process."""
    excess = residuals**2 - known_variance
    variance = max(excess.mean() - known_variance.any() * 2 * excess.std() / len(excess) ** 0.5, 0)
    least = (1e-16 * (np.abs(z).max() or 1)) ** 2 + 1e-12 * variance
    return DetailProcess(MATERN52, np.eye(axes), least, variance / least)
