"""Which inputs matter, and how."""

from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpserve.figures.parts import CONSTANT, Band, Span, empty_figure, limits
from gpserve.figures.style import BLUE, INK, ORANGE, legend_below, new_figure
from gpserve.figures.text import IF_SET, Variable, shorten
from gpserve.schemas.statistics import Curve, Estimate

MOST_BARS = 10
_WIDTH = 8.4
_CURVE_INCHES, _ROW_INCHES = 1.4, 5.6  # of a main effect's axis, and of them all


@dataclass(frozen=True)
class Effect:
    input: Variable
    first_order: Estimate | None
    total: Estimate | None
    main_effect: Curve
    log: bool  # whether the curve's points are evenly spaced in the logarithm
    shapley: Estimate | None = field(default=None, metadata=IF_SET)  # in place of those indices

    @property
    def bars(self) -> dict[str, Estimate]:
        indices = {
            "First order (alone)": self.first_order,
            "Total (with others too)": self.total,
            "Shapley effect": self.shapley,
        }
        return {label: each for label, each in indices.items() if each}

    @property
    def span(self) -> Span:
        at, levels = self.main_effect.at, self.input.levels
        places = [levels.index(str(each)) for each in at] if levels else at
        return Span(self.input, np.array(places, dtype=float), self.log)

    @property
    def inches(self) -> float:
        return max(_CURVE_INCHES, self.span.level_inches)


@dataclass(frozen=True)
class Effects:
    output: Variable
    effects: list[Effect]  # in the order to show them; none for a constant output
    inputs: int  # how many there are in all
    notes: list[str]
    of_field: bool = field(default=False, metadata=IF_SET)


def draw(numbers: Effects) -> Figure:
    title = f"What matters for {numbers.output.short_name}"
    if not numbers.effects:
        return empty_figure(title, f"{CONSTANT}, so no input matters.")
    bars = numbers.effects[:MOST_BARS]
    curves = [each for each in bars if len(each.main_effect.at) > 1]
    while sum(each.inches for each in curves) > _ROW_INCHES + 0.01:
        curves.pop()
    measure, held = "Sobol indices", "when one input is held"
    if bars[0].shapley:
        measure, held = "Shapley effects", f"{held} and those correlated with it follow"
    of = " of the whole field, and its average" if numbers.of_field else ", and the output's mean"
    caption = f"{measure}{of} {held}. Intervals are 95%."
    if len(bars) < numbers.inputs:
        caption += f" Shown: {len(bars)} of {numbers.inputs} inputs."
    heights = [0.5 + 0.36 * len(bars), 2.2][: 1 + bool(curves)]
    margins = 2.0 if any(each.input.levels for each in curves) else 1.3
    figure = new_figure(_WIDTH, sum(heights) + margins, title, " ".join([caption, *numbers.notes]))
    rows = figure.add_gridspec(len(heights), 1, height_ratios=heights)
    _indices(figure.add_subplot(rows[0]), bars)
    if curves:
        widths = [each.inches for each in curves]
        row = rows[1].subgridspec(1, len(curves), width_ratios=widths)
        panels = row.subplots(sharey=True, squeeze=False)[0]
        for axes, effect in zip(panels, curves, strict=True):
            _curve(axes, effect, _ROW_INCHES * effect.inches / sum(widths))
        bounds = [[each.main_effect.lower, each.main_effect.upper] for each in curves]
        panels[0].set(ylim=limits(np.hstack(bounds)), ylabel=numbers.output.label(1.9))
    legend_below(figure)
    return figure


def _indices(axes: Axes, effects: list[Effect]) -> None:
    places, labels = np.arange(len(effects)), effects[0].bars
    for k, label in enumerate(labels):
        colour, shift = (BLUE, ORANGE)[k], 0.19 * (2 * k + 1 - len(labels))
        indices = [each.bars[label] for each in effects]
        value, lower, upper = np.array([[each.value, each.lower, each.upper] for each in indices]).T
        axes.barh(places + shift, value, 0.36, color=colour, label=label)
        errors = [value - lower, upper - value]
        axes.errorbar(value, places + shift, xerr=errors, fmt="none", ecolor=INK, lw=1, capsize=2)
    axes.set_yticks(places, [shorten(each.input.name, 22) for each in effects])
    axes.set(xlim=(0, None), ylim=(len(effects) - 0.4, -0.6), xlabel="Share of the variance")
    axes.grid(axis="y", visible=False)


def _curve(axes: Axes, effect: Effect, inches: float) -> None:
    curve, span = effect.main_effect, effect.span
    band = Band(*np.array([curve.value, curve.lower, curve.upper]))
    band.plot(axes, span, "Main effect", "Interval")
    span.set_x(axes, inches)
