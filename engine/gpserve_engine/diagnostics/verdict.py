"""From validation's figures to a verdict in plain words."""

from dataclasses import dataclass
from typing import Literal, get_args

from gpserve_engine.diagnostics.validation import (
    TWO_SIGMA,
    HeldOut,
    Metrics,
    is_mostly_noise,
    measure,
    noise_level,
    rms,
    typical_std,
)
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.wording import percent

Code = Literal["good", "limited_design", "too_few_runs", "over_confident", "no_skill"]
SEVERITY: tuple[Code, ...] = get_args(Code)

FEWEST_ROWS = 30  # if all of these are covered, the true coverage may still be only 89%
ROWS_PER_INPUT = 3  # with fewer, the runs cannot show what they have missed
SKILLED_R2 = 0.1
ACCURATE_NRMSE = 0.3  # R^2 of 0.91
TOLERATED_COVERAGE = 0.90
AMPLE_TEST_ROWS = 100


@dataclass(frozen=True)
class Verdict:
    code: Code
    message: str


def judge(model: Emulator, held: HeldOut, *, independent: bool) -> Verdict:
    """The verdict on `model`, from `independent` test runs or from leave-one-out."""
    metrics = measure(held)
    rows = f"{metrics.count:,} {'test' if independent else 'left-out'} run"
    rows += "s" * (metrics.count != 1)
    needed = FEWEST_ROWS
    if not independent:
        needed = max(needed, ROWS_PER_INPUT * int(model.runs.varying.sum()))

    if held.is_constant and metrics.count >= FEWEST_ROWS:
        return Verdict(
            "good",  # the share is that of the rule of three
            f"The output is {held.y[0]:.10g} in all {rows}, as predicted. That many cannot rule "
            f"out another value at {percent(3 / metrics.count)} of the points.",
        )
    if metrics.r2 is not None and metrics.r2 < SKILLED_R2 and metrics.count >= 8:
        return Verdict(
            "no_skill",
            f"On {rows}, the model predicts hardly better than their average (R² = "
            f"{metrics.r2:.3g}). Do not use it. Check that no input is missing, and add runs.",
        )
    if _is_over_confident(metrics):
        return Verdict(
            "over_confident",
            f"{_findings(metrics, rows)} The intervals are too narrow: do not rely on them. Look "
            "at the worst rows for a bad run or a jump, and add runs near them.",
        )
    if metrics.count < needed:
        return Verdict(
            "too_few_runs",
            f"{rows.capitalize()} cannot vouch for the model: that takes at least {needed}. "
            f"{_findings(metrics, rows)}".strip(),
        )
    if not independent and (between := _error_between_clusters(model, held)):
        return Verdict(
            "too_few_runs",
            f"{_findings(metrics, rows)} But the runs cluster. Elsewhere within their ranges, the "
            f"model expects an error of {percent(between)} of the spread: add runs there.",
        )
    if metrics.nrmse is not None and metrics.nrmse > ACCURATE_NRMSE:
        if is_mostly_noise(noise_level(model), metrics.rmse, *model.runs.x.shape):
            return Verdict(
                "good",
                f"{_findings(metrics, rows)} Most of that error is noise in the runs themselves, "
                "which more runs will not remove.",
            )
        return Verdict(
            "too_few_runs",
            f"{_findings(metrics, rows)} The model shows the trend, but is rough: add runs. "
            "The learning curve estimates how many.",
        )
    return Verdict("good", _findings(metrics, rows))


def prefer_test(left_out: Code, left_out_rows: int, test: Code, test_rows: int) -> bool:
    """Whether the test runs' verdict stands for the model, and not that of leave-one-out.

    An ample test set decides. A smaller one can only make the verdict worse.
    """
    if test_rows >= max(FEWEST_ROWS, min(left_out_rows, AMPLE_TEST_ROWS)):
        return True
    has_a_say = test_rows >= FEWEST_ROWS or test == "over_confident"
    return has_a_say and SEVERITY.index(test) > SEVERITY.index(left_out)


def _findings(metrics: Metrics, rows: str) -> str:
    if metrics.coverage_2sigma is None:
        return ""
    error = f"{metrics.rmse:.2g}"
    if metrics.nrmse is not None:
        error = f"{percent(metrics.nrmse)} of the output's spread"
    return (
        f"On {rows} the typical error is {error}, and {metrics.coverage_2sigma:.1%} lie within "
        f"two standard deviations, where {TWO_SIGMA:.1%} should."
    )


def _is_over_confident(metrics: Metrics) -> bool:
    """Coverage is short by enough to matter, and by more than chance."""
    if metrics.coverage_2sigma is None or metrics.coverage_interval is None:
        return False
    return metrics.coverage_2sigma < TOLERATED_COVERAGE and metrics.coverage_interval[1] < TWO_SIGMA


def _error_between_clusters(model: Emulator, held: HeldOut) -> float | None:
    """The expected error over the spread, where close neighbours make leave-one-out too easy."""
    expected, spread = typical_std(model), rms(held.y - held.y.mean())
    if spread and expected > max(ACCURATE_NRMSE * spread, 2 * rms(held.predicted.std)):
        return expected / spread
    return None
