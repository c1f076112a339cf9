"""Widen a fitted model's std for what its runs cannot show, and shape its intervals."""

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.fitting.screening import Screened
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.blind_spots import FEW_LEVELS, Gaps, Outskirts
from gpserve_engine.models.censored import Censored
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.hedged import Hedged
from gpserve_engine.models.local_scale import LocalScale
from gpserve_engine.models.piecewise import Piecewise
from gpserve_engine.models.relations import design_blind_spots

EXACT = 1e-7  # of the output's typical spread
ROUGH = 3e-4  # likewise; where errors are smaller, they are as even as the process expects
HEAVIEST_TAILS = 0.4  # 1 / the degrees of freedom, where there is no noise
MOST_GRID_ROWS = 2_000  # each input costs as much as a factorisation
LOCAL_GAIN = 0.15  # in held-out log density, for each run


def hedge(model: Emulator, errors: Floats, stds: Floats, screened: Screened) -> Emulator:
    """From the model's held-out errors (n,) and their stds. Most models come back as they are."""
    runs = model.runs
    spots = [*design_blind_spots(runs), *filter(None, [screened.peaks, _between_levels(model)])]
    is_exact = not runs.is_constant and np.abs(errors).mean() < EXACT * runs.typical_spread
    if is_exact or (screened.hints_at_a_branch and isinstance(model, Blend)):
        spots.append(Outskirts.beyond_hull(runs))
    if isinstance(model, Piecewise | Censored):
        spots.append(Outskirts.beyond_box(runs))
    is_rough = isinstance(model, Blend) and np.median(np.abs(errors)) > ROUGH * runs.y.std()
    scale = _local_scale(model, errors / stds) if is_rough else None
    if not (spots or scale):
        return model
    return Hedged(parts=(model,), runs=runs, blind_spots=tuple(spots), local_scale=scale)


def _between_levels(model: Emulator) -> Gaps | None:
    """On a grid, a held-out run has many neighbours at its own level of each input.

    That says nothing of the error between levels. So whole levels are held out too, and if they
    miss by more than their stds, each gap gets an arch. A gap is half as wide as the hole that a
    missing level leaves, which at least halves the error.
    """
    runs, found = model.runs, []
    for j, column in enumerate(runs.x.T if len(runs) <= MOST_GRID_ROWS else ()):
        levels, of_row = np.unique(column, return_inverse=True)
        if not FEW_LEVELS < len(levels) <= len(runs.sites.first) / 3:
            continue
        held = model.held_out(runs, 0.0, of_row).widened(model.unmodelled_noise(runs), 0.0)
        squares, variances = (
            np.bincount(of_row, each**2)[1:-1] / np.bincount(of_row)[1:-1]
            for each in (runs.y - held.mean, held.std)
        )
        # A branch that has lost a level may know nothing at all, and so never miss by many stds.
        if isinstance(model, Piecewise) or squares.sum() > 2 * variances.sum():
            errors = np.sqrt(np.pad(squares, 1, mode="edge"))
            heights = np.maximum(errors[:-1], errors[1:]) / 2
            found += [(j, *each) for each in zip(levels[:-1], levels[1:], heights, strict=True)]
    if not found:
        return None
    columns, lower, upper, heights = np.array(found).T
    return Gaps(columns.astype(np.intp), lower, upper, heights, measured=True)


def _local_scale(model: Emulator, scores: Floats) -> LocalScale | None:
    """If held-out errors are clearly more probable with it."""
    runs = model.runs
    if runs.is_constant or not scores.any():
        return None
    squares = scores**2 / np.mean(scores**2)
    scale = LocalScale.of(runs.x, model.scaled_inputs(runs.x), squares)
    factors = scale.at(runs.x)
    gain = np.mean(squares - squares / factors**2) / 2 - np.mean(np.log(factors))
    return scale if gain > LOCAL_GAIN + 3 / len(runs) else None


def tail_weight(noise_share: float) -> float:
    """Noise is normal, so the tails are lighter by its share of the variance."""
    return HEAVIEST_TAILS * (1 - noise_share)
