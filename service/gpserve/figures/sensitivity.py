"""Which inputs matter, and how."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpserve.figures.parts import CONSTANT, Span, empty_figure, limits
from gpserve.figures.style import BAND, BLUE, INK, ORANGE, legend_below, new_figure
from gpserve.figures.text import Variable, shorten
from gpserve.schemas.statistics import Curve, Estimate

MOST_BARS = 10
MOST_CURVES = 4
_WIDTH = 8.4


@dataclass(frozen=True)
class Effect:
    input: Variable
    first_order: Estimate
    total: Estimate
    main_effect: Curve
    log: bool  # whether the curve's points are evenly spaced in the logarithm


@dataclass(frozen=True)
class Effects:
    output: Variable
    effects: list[Effect]  # in the order to show them; none for a constant output
    inputs: int  # how many there are in all
    notes: list[str]


def draw(numbers: Effects) -> Figure:
    title = f"What matters for {numbers.output.short_name}"
    if not numbers.effects:
        return empty_figure(title, f"{CONSTANT}, so no input matters.")
    bars = numbers.effects[:MOST_BARS]
    curves = [each for each in bars if len(each.main_effect.at) > 1][:MOST_CURVES]
    caption = "Sobol indices, and the output's mean when one input is held. Intervals are 95%."
    if len(bars) < numbers.inputs:
        caption += f" Shown: {len(bars)} of {numbers.inputs} inputs."
    heights = [0.5 + 0.36 * len(bars), 2.2][: 1 + bool(curves)]
    figure = new_figure(_WIDTH, sum(heights) + 1.3, title, " ".join([caption, *numbers.notes]))
    rows = figure.add_gridspec(len(heights), 1, height_ratios=heights)
    _indices(figure.add_subplot(rows[0]), bars)
    if curves:
        panels = rows[1].subgridspec(1, len(curves)).subplots(sharey=True, squeeze=False)[0]
        for axes, effect in zip(panels, curves, strict=True):
            _curve(axes, effect, 5.6 / len(curves))
        bounds = [[each.main_effect.lower, each.main_effect.upper] for each in curves]
        panels[0].set(ylim=limits(np.hstack(bounds)), ylabel=numbers.output.label(1.9))
    legend_below(figure)
    return figure


def _indices(axes: Axes, effects: list[Effect]) -> None:
    places = np.arange(len(effects))
    for label, colour, shift, indices in (
        ("First order (alone)", BLUE, -0.19, [each.first_order for each in effects]),
        ("Total (with others too)", ORANGE, 0.19, [each.total for each in effects]),
    ):
        value, lower, upper = np.array([[each.value, each.lower, each.upper] for each in indices]).T
        axes.barh(places + shift, value, 0.36, color=colour, label=label)
        errors = [value - lower, upper - value]
        axes.errorbar(value, places + shift, xerr=errors, fmt="none", ecolor=INK, lw=1, capsize=2)
    axes.set_yticks(places, [shorten(each.input.name, 22) for each in effects])
    axes.set(xlim=(0, None), ylim=(len(effects) - 0.4, -0.6), xlabel="Share of the variance")
    axes.grid(axis="y", visible=False)


def _curve(axes: Axes, effect: Effect, inches: float) -> None:
    curve = effect.main_effect
    axes.plot(curve.at, curve.value, color=BLUE, label="Main effect", zorder=3)
    axes.fill_between(curve.at, curve.lower, curve.upper, color=BAND, lw=0, label="Interval")
    Span(effect.input, np.array(curve.at), effect.log).set_x(axes, inches)
