"""Widen a fitted model's std for what its runs cannot show, and shape its intervals."""

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.fitting.grids import between_levels
from gpserve_engine.fitting.screening import Screened
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.blind_spots import Outskirts
from gpserve_engine.models.censored import Censored
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.hedged import Hedged
from gpserve_engine.models.local_scale import LocalScale
from gpserve_engine.models.piecewise import Piecewise
from gpserve_engine.models.relations import design_blind_spots

EXACT = 1e-7  # of the output's typical spread
ROUGH = 3e-4  # likewise; where errors are smaller, they are as even as the process expects
HEAVIEST_TAILS = 0.4  # 1 / the degrees of freedom, where there is no noise
LOCAL_GAIN = 0.15  # in held-out log density, for each run


def hedge(model: Emulator, errors: Floats, stds: Floats, screened: Screened) -> Emulator:
    """From the model's held-out errors (n,) and their stds. Most models come back as they are."""
    runs = model.runs
    gaps = between_levels(model, float(errors.std()))
    spots = [*design_blind_spots(runs), *filter(None, [screened.peaks, gaps])]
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
