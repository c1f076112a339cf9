"""The distribution of an output."""

from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpserve.figures.parts import CONSTANT, empty_figure
from gpserve.figures.style import BAND, BLUE, GREY, INK, RED, legend_below, new_figure
from gpserve.figures.text import IF_SET, Variable, shorten
from gpserve.figures.ticks import number
from gpserve.schemas.statistics import Curve, DesignPoint, Estimate, OutputStatistics

MOST_INPUTS = 8


@dataclass(frozen=True)
class Distribution:
    output: Variable
    statistics: OutputStatistics
    threshold: float | None
    notes: list[str]
    of_maximum: bool = field(default=False, metadata=IF_SET)  # over the points of a field


def draw(numbers: Distribution) -> Figure:
    found, prefix = numbers.statistics, "Maximum of " if numbers.of_maximum else ""
    title = f"Distribution of {prefix and 'the maximum of '}{numbers.output.short_name}"
    if found.density is None:
        return empty_figure(title, f"{CONSTANT}: {number(found.mean.value, 6)}.")
    caption = f"Mean {_quoted(found.mean)}; standard deviation {_quoted(found.std)}."
    if found.probability_above and found.probability_below:
        sides = {"above": found.probability_above, "below": found.probability_below}
        side = min(sides, key=lambda each: sides[each].value)
        caption += f" Probability {side} {numbers.threshold:g}: {_quoted(sides[side])}."
    if (index := found.reliability_index) and np.isfinite(index.value):
        caption += f" Generalised reliability index {index.value:.3g}."
    caption = " ".join([caption, "Intervals are 95%.", *numbers.notes])
    figure = new_figure(10.4 if found.design_point else 7.2, 4.0, title, caption)
    if found.design_point:
        axes, beside = figure.subplots(1, 2, width_ratios=[5, 2])
        _design_point(beside, found.design_point, 1 + len(found.other_design_points or ()))
    else:
        axes = figure.subplots()
    density = found.density
    axes.plot(density.at, density.value, color=BLUE, label="Density", zorder=3)
    axes.fill_between(density.at, density.lower, density.upper, color=BAND, lw=0, label="Interval")
    axes.axvline(found.mean.value, color=INK, lw=1.2, label="Mean")
    for probability in ("0.05", "0.95"):
        at = found.quantiles[probability].value
        axes.axvline(at, color=GREY, lw=1, ls=":", label="5% and 95%")
    axes.set(
        xlabel=numbers.output.label(6, prefix=prefix), ylabel="Probability density", ylim=(0, None)
    )
    axes.margins(x=0.02)
    if numbers.threshold is not None and found.probability_above:
        _mark_threshold(axes, density, numbers.threshold, found.probability_above.value < 0.5)
    legend_below(figure, columns=5)
    return figure


def _design_point(axes: Axes, point: DesignPoint, count: int) -> None:
    """The inputs that matter most there, each with its value."""
    names = point.ranked()[:MOST_INPUTS]
    shares = filter(None, map(point.importance.get, names))
    value, lower, upper = np.array([[each.value, each.lower, each.upper] for each in shares]).T
    errors, style = [value - lower, upper - value], {"ecolor": INK, "lw": 1, "capsize": 2}
    axes.barh(range(len(value)), value, 0.5, color=RED, xerr=errors, error_kw=style)
    cells = (point.x[name] for name in names)
    texts = (shorten(each, 12) if isinstance(each, str) else number(each, 4) for each in cells)
    labels = [f"{shorten(name, 16)} = {text}" for name, text in zip(names, texts, strict=True)]
    axes.set_yticks(range(len(names)), labels)
    heading = "Design point" if count == 1 else f"First of {count} design points"
    axes.set_title(f"{heading}\nFORM index {point.form_index.value:.3g}")
    axes.set(xlim=(0, 1), ylim=(max(len(names), 4) - 0.4, -0.6), xlabel="Importance")
    axes.grid(axis="y", visible=False)


def _mark_threshold(axes: Axes, density: Curve, threshold: float, rare_above: bool) -> None:
    """Shade its rarer side; unless it is so far off that the density would shrink to a spike."""
    at = np.array(density.at, dtype=float)
    first, last = at[[0, -1]]
    if not 2 * first - last <= threshold <= 2 * last - first:
        return
    axes.axvline(threshold, color=RED, lw=1.4, label="Threshold")
    tail = np.linspace(threshold, max(last, threshold) if rare_above else min(first, threshold))
    heights = np.interp(tail, at, density.value, left=0, right=0)
    axes.fill_between(tail, heights, color=RED, alpha=0.35, lw=0, zorder=2)


def _quoted(estimate: Estimate) -> str:
    """With enough digits to tell the ends of the interval apart."""
    ratio = abs(estimate.value) / (estimate.upper - estimate.lower or np.inf)
    digits = int(np.clip(np.log10(ratio + 1) + 2.5, 2, 12))
    value, lower, upper = (f"{each:.{digits}g}" for _, each in estimate)
    return f"{value} ({lower} to {upper})"
