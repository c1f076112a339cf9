"""How far the links are trusted: their share beside the dear runs' own surface, and their std.

`benchmarks/fidelities.py` set the constants.
"""

from dataclasses import replace
from math import log

import numpy as np
from scipy.special import expit, logit

from gpserve_engine.fitting.fidelities.linking import Linked
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.hedging import tail_weight
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.models.bounded import bounded_by
from gpserve_engine.models.emulator import Emulator

SHARES = (0.03, 0.9)  # a share outside these is taken as none, or as all
SHARPNESS = 2.5  # a mixture of a good model and a poor one is poor, so the choice is nearly hard
MARGIN = 1.1  # on the std
RUNS_TO_NARROW = 40  # with this many, small held-out errors count half


def weighed(found: Linked, alone: Emulator, options: FitOptions) -> Emulator:
    """The links and the dear runs' own surface, each with the share that it earns."""
    model, linked = found.model, Fitted(found.model)
    share = _share_alone(linked, Fitted(alone), found.chance_unrelated)
    if share > SHARES[1]:
        return alone
    if options.calibrate:
        model = replace(model, inflation=_inflation(linked))
    if share > SHARES[0]:
        model = replace(model, alone=alone, share_alone=share)
    tails = tail_weight(linked.noise_share) if options.calibrate else 0.0
    return replace(bounded_by(model), tail_weight=tails)


def _share_alone(linked: Fitted, alone: Fitted, chance_unrelated: float) -> float:
    """With few runs the evidence for a link decides, and with more their held-out errors do."""
    runs = alone.model.runs
    if runs.is_constant:  # a few runs may all lie on a plateau that the cheap ones leave
        return 0.0
    least = 1e-14 * runs.spread
    by_errors = (2 + len(runs) / 8) * log((linked.mean_error + least) / (alone.mean_error + least))
    return float(expit(SHARPNESS * (logit(np.clip(chance_unrelated, 0.01, 0.99)) + by_errors)))


def _inflation(linked: Fitted) -> float:
    """Large held-out errors widen the std at once. Small ones may be luck."""
    count, score = len(linked.model.runs), np.sqrt(np.mean(np.divide(*linked.held_out) ** 2))
    power = 1 if score > 1 else count / (count + RUNS_TO_NARROW)
    return float(MARGIN * (1 + 0.5 / count) * max(score, 0.3) ** power)
