"""What a candidate's std must be multiplied by to hold on new runs.

`benchmarks/calibration.py` checks the constants against a quantile regression.
"""

from math import exp

from gpserve_engine.gp.kernels import Kernel

SHRINK_POWER = 0.9  # evidence for a narrower std counts less than evidence for a wider one
MARGIN_BY_TUNING = 0.5
MARGIN_BY_ROWS = 5.0
LARGEST_MARGIN = 1.2  # all margins are logs of factors


def inflation(standardised_error: float, log_occam: float, rows: int, kernel: Kernel) -> float:
    """The root mean square of held-out errors over their stds, with a margin for what they miss.

    They miss the choice among candidates and the corners of the domain, the more so the more
    finely the hyperparameters were tuned. `log_occam` measures that: it is the log of the factor
    by which the runs narrowed their prior.
    """
    margin = min((MARGIN_BY_TUNING * log_occam + MARGIN_BY_ROWS) / rows, LARGEST_MARGIN)
    power = 1 if standardised_error > 1 else SHRINK_POWER
    return float(standardised_error**power) * exp(margin + kernel.calibration_margin)
