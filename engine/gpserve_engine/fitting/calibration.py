"""What a candidate's std must be multiplied by to hold on new runs.

`benchmarks/calibration.py` checks the constants against a quantile regression, and
`benchmarks/gradients.py` those for runs with gradients.
"""

from math import exp, log

from gpserve_engine.gp.kernels import Kernel

SHRINK_POWER = 0.9  # evidence for a narrower std counts less than evidence for a wider one
MARGIN_BY_TUNING = 0.5
MARGIN_BY_ROWS = 5.0
TEXTBOOK_ROWS = 8  # with gradients, the textbook std counts as much as this many held-out errors
MARGIN_BY_DERIVATIVES = 0.08
LARGEST_MARGIN = 1.2  # all margins are logs of factors


def inflation(
    standardised_error: float, log_occam: float, rows: int, kernel: Kernel, share: float = 1.0
) -> float:
    """The root mean square of held-out errors over their stds, with a margin for what they miss.

    They miss the choice among candidates and the corners of the domain, the more so the more
    finely the hyperparameters were tuned. `log_occam` measures that: it is the log of the factor
    by which the runs narrowed their prior.

    The values are a `share` of the observations, and the rest are derivatives. Those pay for the
    tuning too, and vouch for the textbook std where the held-out values are few.
    """
    margin = min(share * (MARGIN_BY_TUNING * log_occam + MARGIN_BY_ROWS) / rows, LARGEST_MARGIN)
    power = 1 if standardised_error > 1 else SHRINK_POWER
    power *= 1 - (1 - share) * TEXTBOOK_ROWS / (TEXTBOOK_ROWS + rows)
    margin += share * kernel.calibration_margin - MARGIN_BY_DERIVATIVES * log(share)
    return float(standardised_error**power) * exp(margin)
