"""From validation's figures to a verdict in plain words."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.mixtures import find_mixtures
from gpserve_engine.data.runs import Runs
from gpserve_engine.diagnostics.validation import (
    TWO_SIGMA,
    HeldOut,
    Metrics,
    is_mostly_noise,
    leading,
    measure,
    noise_level,
    rms,
    spread,
    typical_std,
)
from gpserve_engine.fitting.explanation import about_set_aside
from gpserve_engine.fitting.fidelities.explanation import name_of
from gpserve_engine.models.blind_spots import Gaps, few_levels
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.field import Field
from gpserve_engine.models.limits import about_mixtures, box_points, design_limits, in_words
from gpserve_engine.wording import percent

Code = Literal["good", "limited_design", "too_few_runs", "over_confident", "no_skill"]
SEVERITY: tuple[Code, ...] = get_args(Code)

FEWEST_ROWS = 30  # if all of these are covered, the true coverage may still be only 89%
FEWEST_GROUPS = 20  # of repeats, or of the steps of a sweep
ROWS_PER_INPUT = 3  # with fewer, the runs cannot show what they have missed
SKILLED_R2 = 0.1
ACCURATE_NRMSE = 0.3  # R^2 of 0.91
EXPECTED_NRMSE = 0.42  # by the model's own std, which is cautious
TOLERATED_COVERAGE = 0.90
AMPLE_TEST_ROWS = 100


@dataclass(frozen=True)
class Verdict:
    code: Code
    message: str


def judge(
    model: Emulator | Field, held: HeldOut, *, independent: bool, inputs: Inputs | None = None
) -> Verdict:
    """The verdict on `model`, from `independent` test runs or from leave-one-out.

    It is for the box around the runs, but for any `inputs` that are correlated.
    """
    verdict, runs = _judge(model, held, independent, inputs), leading(model).runs
    remarks = [about_mixtures(runs), about_set_aside(model) if model.set_aside else ""]
    if runs.swept is not None and not independent:
        remarks.append(
            f"Runs that differ only in {runs.input_name(runs.swept)} were left out together."
        )
    if runs.cheaper:
        remarks.append(f"Only the runs of {name_of(runs, len(runs.cheaper))} are judged.")
    if (gaps := _measured_gaps(leading(model))) and not runs.categorical[gaps.columns].all():
        between = percent(rms(gaps.std(box_points(runs))) / runs.y.std())
        remarks.append(f"Between the design's levels, expect an error of {between} of the spread.")
    if verdict.code == "good" and _warns_of_no_skill(model):
        remarks.append("The test runs outweigh the fit's warning, which rests on far fewer.")
    if verdict.code == "good" and inputs and inputs.copula:
        remarks.append("That holds where the declared correlations put the inputs.")
    return Verdict(verdict.code, " ".join(filter(None, [verdict.message, *remarks])))


def _judge(
    model: Emulator | Field, held: HeldOut, independent: bool, inputs: Inputs | None
) -> Verdict:
    surface = leading(model).surface
    x = _as_correlated(box_points(surface.runs), surface.runs, inputs)
    metrics, limits = measure(held), design_limits(surface, x)
    rows = f"{metrics.count:,} {'test' if independent else 'left-out'} run"
    rows += "s" * (metrics.count != 1)
    needed = FEWEST_ROWS
    if not independent:
        needed = max(needed, ROWS_PER_INPUT * int(model.runs.varying.sum()))

    if held.is_constant and metrics.count >= FEWEST_ROWS and not limits:
        value = "the same" if isinstance(model, Field) else f"{held.y[0]:.10g}"
        return Verdict(
            "good",  # the share is that of the rule of three
            f"The output is {value} in all {rows}, as predicted. That many cannot rule "
            f"out another value at {percent(3 / metrics.count)} of the points.",
        )
    lacks_skill = metrics.r2 is not None and metrics.r2 < SKILLED_R2
    # A limited design explains a poor test. The fit's own warning stands unless a test says more.
    lacks_skill = (
        lacks_skill and not limits if independent else lacks_skill or _warns_of_no_skill(model)
    )
    if lacks_skill and metrics.count >= 8:
        r2 = "" if metrics.r2 is None else f" (R² = {metrics.r2:.3g})"
        return Verdict(
            "no_skill",
            f"On {rows}, the model predicts hardly better than their average, or than luck "
            f"would{r2}. Do not use it. Check that no input is missing, and add runs.",
        )
    if limits:
        narrow = " Even there the intervals are too narrow." * _is_over_confident(metrics)
        return Verdict(
            "limited_design", f"{in_words(limits)} {_findings(metrics, rows)}{narrow}".strip()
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
    # In one input, a few well-repeated points are all that there is to know.
    groups = model.runs.groups.max() + 1
    if not independent and groups < min(FEWEST_GROUPS, 10 * model.runs.varying.sum()):
        return Verdict(
            "too_few_runs",
            f"{_findings(metrics, rows)} But they hold only {groups} independent runs, and to "
            "vouch for the model takes more.",
        )
    if not independent and (between := _error_between_clusters(model, held, inputs)):
        if names := _levelled_inputs(model.runs):
            message = f"{in_words([few_levels(names)])} {_findings(metrics, rows)}"
            return Verdict("limited_design", message)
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
    if not independent and (expected := _expected_error(leading(model), inputs)) > EXPECTED_NRMSE:
        return Verdict(
            "too_few_runs",
            f"{_findings(metrics, rows)} But that may be luck: over the runs' ranges, the model "
            f"expects an error of {percent(expected)} of the spread. Add runs where it is unsure.",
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


def _error_between_clusters(
    model: Emulator | Field, held: HeldOut, inputs: Inputs | None
) -> float | None:
    """The expected error over the spread, where close neighbours make leave-one-out too easy."""
    stds = typical_std(model, _as_correlated(box_points(model.runs), model.runs, inputs))
    expected, scatter = float(np.median(stds)), spread(held.y)
    if scatter and expected > max(ACCURATE_NRMSE * scatter, 2 * rms(held.predicted.std)):
        return expected / scatter
    return None


def _expected_error(model: Emulator, inputs: Inputs | None) -> float:
    """Over the output's spread. Few runs lie next to a jump, so leave-one-out may miss its cost."""
    runs = model.runs
    if find_mixtures(runs.x):
        x = box_points(runs)
    else:  # each input as it is spread in the runs, so that empty tails do not count
        x = np.random.default_rng(0).permuted(np.resize(runs.x, (512, len(runs.x.T))), axis=0)
    x = _as_correlated(x, runs, inputs)
    std = model.without_blind_spots.predict(x, include_noise=False).std
    between = rms(gaps.std(box_points(runs))) if (gaps := _measured_gaps(model)) else 0.0
    return float(np.hypot(rms(std), between)) / (runs.y.std() or np.inf)


def _as_correlated(x: Floats, runs: Runs, inputs: Inputs | None) -> Floats:
    """Correlated inputs never are in the corners, but they do lie between the runs' values."""
    box = np.where(runs.ordered, [runs.x.min(axis=0), runs.x.max(axis=0)], [[-np.inf], [np.inf]])
    return inputs.imposed(x, box) if inputs else x


def _measured_gaps(model: Emulator) -> Gaps | None:
    spots = model.support.blind_spots
    return next((each for each in spots if isinstance(each, Gaps) and each.measured), None)


def _levelled_inputs(runs: Runs) -> list[str]:
    """Those whose values are each shared by many runs, and that can take values between those."""
    levels = np.array([len(np.unique(column)) for column in runs.x.T])
    is_integer = np.array([each.is_integer for each in runs.types])
    is_complete = runs.categorical | (is_integer & (levels > np.ptp(runs.x, axis=0)))
    is_levelled = runs.varying & ~is_complete & (levels <= min(12, len(runs) / 4))
    return [runs.input_name(j) for j in np.flatnonzero(is_levelled).tolist()]


def _warns_of_no_skill(model: Emulator | Field) -> bool:
    return any(each.code == "no_skill" for each in model.warnings)
