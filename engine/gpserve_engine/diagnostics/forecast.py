"""Would more runs help, and how many reach a given error? A power law extends the curve."""

from dataclasses import dataclass, replace
from math import ceil, exp, log

import numpy as np

from gpserve_engine.diagnostics.learning_curve import Curve
from gpserve_engine.diagnostics.validation import is_mostly_noise
from gpserve_engine.diagnostics.verdict import Code

FITTED_SIZES = 4  # the power law goes through this many of the largest
REACH = 20  # no forecast goes past this many times today's runs
SLOWEST_RATE = 0.1  # any slower, and halving the error takes a thousand times the runs
FASTEST_RATE = 3.0  # a steeper fall marks the point where the runs first suffice, and does not last
DRIFT = 2.5  # the factor by which the rate may yet change as runs are added
BREAKTHROUGH = 2.0  # and by which it may rise further, once the runs first resolve the output


@dataclass(frozen=True)
class RunsNeeded:
    """Runs in all, counting today's. None is more than REACH times as many."""

    value: int | None
    lower: int | None
    upper: int | None


@dataclass(frozen=True)
class Forecast:
    message: str
    more_runs_help: bool | None = None  # None if the curve cannot tell
    rate: float | None = None  # the error falls as runs^-rate
    error_now: float | None = None
    error_at_double: float | None = None
    target: float | None = None
    runs_needed: RunsNeeded | None = None


def forecast(
    curve: Curve,
    runs: int,
    inputs: int,
    noise: float,
    target: float | None,
    validated: float | None = None,
) -> Forecast:
    """The curve gives the rate, and the `validated` error of all the runs the point to start from.

    That, `noise` and `target` are in the curve's units. The default target is half today's error.
    """
    rows, errors = curve.rows[-FITTED_SIZES:], curve.errors[-FITTED_SIZES:]
    if len(rows) < FITTED_SIZES:
        return Forecast(f"{runs} runs are too few for a forecast. Add more.")
    if not errors.all():
        return Forecast("The error has reached round-off: more runs cannot lower it.", False)

    (slope, _), covariance = np.polyfit(np.log(rows), np.log(errors), 1, cov=True)
    rate = min(-float(slope), FASTEST_RATE)
    now = validated or float(errors[-1] * (runs / rows[-1]) ** -rate)
    target = now / 2 if target is None else target
    found = Forecast("", rate=rate, error_now=now, target=target)
    if is_mostly_noise(noise, now, runs, inputs):
        message = "The error is mostly noise in the runs, so more of them will hardly lower it."
        found = replace(found, message=message, more_runs_help=False)
    elif rate < SLOWEST_RATE:
        message = (
            f"The error has hardly fallen from {rows[0]:,} runs to {rows[-1]:,}, so a few more "
            "will not help. The runs may be noisy, lack an input, or be far too sparse."
        )
        found = replace(found, message=message, more_runs_help=False)
    else:
        message = f"More runs would help: twice as many would cut the error by {1 - 2**-rate:.0%}."
        found = replace(found, message=message, more_runs_help=True, error_at_double=now * 2**-rate)

    if target >= now:
        message = f"The target of {target:.2g} is met already. {message}"
        return replace(found, message=message, runs_needed=RunsNeeded(runs, runs, runs))
    if not found.more_runs_help:
        return found

    def runs_at(pace: float) -> int | None:
        growth = (log(now) - log(target)) / pace
        return ceil(runs * exp(growth)) if growth <= log(REACH) else None

    drift = exp(min(np.hypot(log(DRIFT), np.sqrt(covariance[0, 0]) / rate), 2))
    needed = RunsNeeded(runs_at(rate), runs_at(rate * drift * BREAKTHROUGH), runs_at(rate / drift))
    message += f" An error of {target:.2g} {_in_words(needed, REACH * runs)}."
    if target < noise:
        message += f" But the fit finds noise of {noise:.2g} in the runs, which would set a floor."
    return replace(found, message=message, runs_needed=needed)


def in_light_of(verdict: Code, found: Forecast) -> Forecast:
    """The forecast, less whatever the verdict on the same fit contradicts."""
    is_met = found.target and found.error_now and found.target >= found.error_now
    if verdict == "limited_design":
        message = (
            "The design cannot show much of the inputs' ranges, and more runs like these will not "
            "change that. Runs that leave it would help: the verdict says which."
        )
    elif verdict != "good" and is_met:
        message = (
            f"The measured error is within the target of {found.target:.2g}, but the verdict is "
            f"{verdict}, so that figure cannot be relied on yet. Add runs."
        )
    elif verdict in ("too_few_runs", "no_skill") and found.more_runs_help is False:
        message = "The error is not falling yet, so there is no telling how many runs it takes."
        return replace(found, message=message, more_runs_help=None)
    else:
        return found
    return replace(found, message=message, more_runs_help=True, runs_needed=None)


def _in_words(needed: RunsNeeded, most: int) -> str:
    def rounded(count: int | None) -> str:
        return f"over {most:,}" if count is None else f"{round(count, 2 - len(str(count))):,}"

    if needed.value is None:
        return f"would take more than {most:,} runs"
    span = f"{rounded(needed.lower)} to {rounded(needed.upper)}"
    return f"would take about {rounded(needed.value)} runs in all ({span})"
