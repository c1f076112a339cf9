"""What the fit decided: `likelihood` and `length-scales`."""

from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure

from gpserve.figures.parts import CONSTANT, empty_figure
from gpserve.figures.style import BLUE, GREY, INK, ORANGE, legend_below, new_figure
from gpserve.figures.text import IF_SET, Variable, shorten
from gpserve.figures.ticks import number
from gpserve.schemas.rows import Matrix

_AT_THE_MEDIAN = " A transformed input's scale is given at the median of the runs."


@dataclass(frozen=True)
class Likelihood:
    """Over one length scale or two. Each is in its input's own unit."""

    output: Variable
    inputs: list[Variable]  # none if the output is constant
    length_scales: list[Matrix]  # the grid along each
    neg_log_likelihood: Matrix | None = None  # one row for each value of the second
    fitted: Matrix | None = None
    at_fitted: float | None = None
    minimum: Matrix | None = None
    at_minimum: float | None = None
    transformed: bool = False  # if so, the scales are those at the median of the runs
    rows: int | None = None  # set if these are fewer than the fit's
    part: str | None = field(default=None, metadata=IF_SET)  # of the output, if not all


def draw_likelihood(numbers: Likelihood) -> Figure:
    title, values = f"Likelihood of {numbers.output.short_name}", numbers.neg_log_likelihood
    if values is None or numbers.fitted is None or numbers.minimum is None:
        return empty_figure(title, f"{CONSTANT}, so the likelihood has no minimum to show.")
    caption = (
        f"Negative log marginal likelihood: {numbers.at_fitted:.2f} at the fitted point, "
        f"{numbers.at_minimum:.2f} at the minimum. Other hyperparameters keep their fitted values."
    )
    if (numbers.at_fitted or 0) - (numbers.at_minimum or 0) > 0.1:
        caption += " A fit also heeds its options, its bounds and a weak prior."
    if numbers.transformed:
        caption += _AT_THE_MEDIAN
    if numbers.rows:
        caption += f" Computed on a random {numbers.rows} of the runs."
    figure = new_figure(6.4, 4.9, title, caption + _of(numbers.part))
    axes = figure.subplots()
    excess = np.maximum(values - (numbers.at_minimum or 0), 0)
    fitted, minimum = tuple(numbers.fitted), tuple(numbers.minimum)
    if len(numbers.inputs) == 2:
        _contours(figure, axes, numbers.length_scales, excess)
        axes.set(yscale="log", ylabel=numbers.inputs[1].label(3.4, prefix="Length scale of "))
    else:
        axes.plot(numbers.length_scales[0], 1 + excess)
        axes.set(yscale="log", ylabel="1 + height above the minimum")
        axes.set_ylim(0.7, 1.3 * max(1 + np.nanmax(excess), 10))
        fitted, minimum = (*fitted, 1 + excess[len(excess) // 2]), (*minimum, 1)
    axes.set(xscale="log", xlabel=numbers.inputs[0].label(4, prefix="Length scale of "))
    axes.plot(*fitted, "o", ms=14, mfc="none", mec=ORANGE, mew=2.2, clip_on=False, label="Fitted")
    axes.plot(*minimum, "*", ms=11, mfc="white", mec=INK, mew=0.8, clip_on=False, label="Minimum")
    legend_below(figure)
    return figure


def _contours(figure: Figure, axes: Axes, scales: list[Matrix], excess: Matrix) -> None:
    ladder = np.array([0, 1, 3, 10, 30, 100, 300, 1e3, 3e3, 1e4, 3e4, 1e5])
    levels = ladder[: max(np.searchsorted(ladder, np.nanmax(excess)), 3)]
    # Contours are interpolated on a log scale, as the surface spans many decades.
    steps = np.log1p(levels)
    norm = BoundaryNorm(steps, 256, extend="max")
    filled = axes.contourf(
        *scales, np.log1p(excess), steps, cmap="viridis", norm=norm, extend="max"
    )
    filled.set(edgecolor="face", linewidth=0.4)
    bar = figure.colorbar(filled, label="Height above the minimum")
    bar.set_ticks(steps.tolist(), labels=[number(level) for level in levels])
    bar.outline.set_visible(False)
    axes.grid(False)


@dataclass(frozen=True)
class LengthScale:
    input: Variable
    fitted: float  # these three are on the scale of the input's transform, as the fit reports them
    initial: float
    range: float  # of the runs
    transformed: bool
    in_own_unit: float  # `fitted`, at the median of the runs


@dataclass(frozen=True)
class LengthScales:
    output: Variable
    inputs: list[LengthScale]  # none if the output is constant
    not_shown: int
    part: str | None = field(default=None, metadata=IF_SET)


def draw_length_scales(numbers: LengthScales) -> Figure:
    title, shown = f"Length scales of {numbers.output.short_name}", numbers.inputs
    if not shown:
        reason = f"{CONSTANT}, so no input has a length scale."
        return empty_figure(
            title, f"None of these inputs has one.{_of(numbers.part)}" if numbers.part else reason
        )
    caption = "The shorter the scale, the faster the output bends along that input."
    if any(each.transformed for each in shown):
        caption += _AT_THE_MEDIAN
    if any(each.input.levels for each in shown):
        caption += " The range of a choice is the distance between its most unlike levels."
    caption += _of(numbers.part)
    if numbers.not_shown:
        caption += f" {len(shown)} of {len(shown) + numbers.not_shown} inputs are shown."
    figure = new_figure(
        6.4, 1.3 + max(0.22 * len(shown), min(0.8 * len(shown), 3.5)), title, caption
    )
    axes, places = figure.subplots(), np.arange(len(shown))
    fitted = np.array([each.fitted / each.range for each in shown])
    initial = np.array([each.initial / each.range for each in shown])
    axes.hlines(places, initial, fitted, color="#A9B4BF", lw=1.2)
    axes.plot(initial, places, "o", ms=7, mfc="white", mec=GREY, mew=1.2, label="Starting value")
    axes.plot(fitted, places, "o", ms=7, color=BLUE, label="Fitted (its value is on the right)")
    both = np.concatenate([initial, fitted])
    axes.set(xscale="log", xlim=(both.min() / 1.6, both.max() * 1.6), ylim=(len(shown) - 0.4, -0.6))
    axes.set_xlabel("Length scale over the input's range")
    axes.set_yticks(places, [Variable(each.input.name).label(1.7, lines=1) for each in shown])
    values = axes.secondary_yaxis("right")
    values.set_yticks(places, [_with_unit(each) for each in shown])
    values.spines["right"].set_visible(False)
    values.tick_params(length=0)
    axes.tick_params(axis="y", length=0, labelcolor=INK)
    legend_below(figure)
    return figure


def _of(part: str | None) -> str:
    return f" This is the model of {part}." if part else ""


def _with_unit(scale: LengthScale) -> str:
    if scale.input.levels:
        return f"{len(scale.input.levels)} levels"
    return f"{number(scale.in_own_unit)} {shorten(scale.input.unit or '', 10)}".strip()
