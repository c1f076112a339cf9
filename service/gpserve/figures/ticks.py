"""Tick labels that say the whole number and keep clear of each other, whatever the units."""

from collections.abc import Sequence
from functools import lru_cache
from math import ceil, floor, log10

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import (
    AutoLocator,
    Formatter,
    Locator,
    LogLocator,
    MaxNLocator,
    NullFormatter,
)

from gpserve.figures.text import Variable, shorten, width

TICK_SIZE = 8.5  # points
LEVEL_INCHES = 0.11  # of an axis, that the name of one level takes at least
_DIGIT_WIDTH = 0.64  # of the font's size, in DejaVu Sans


def number(value: float, digits: int = 3) -> str:
    """A number as an engineer writes it: 0.025, 12500, 2.1e11."""
    rounded = float(f"{value:.{digits}g}")
    if rounded == 0 or 1e-3 <= abs(rounded) < 1e6 or (digits > 6 and abs(rounded) > 1):
        text = f"{rounded + 0.0:.15g}"
    else:
        mantissa, exponent = f"{rounded:.{digits - 1}e}".split("e")
        text = f"{float(mantissa):.15g}e{int(exponent)}"
    return text.replace("-", "\N{MINUS SIGN}")


def tidy(axis: Axis) -> None:
    """Give an axis these ticks, unless its figure has chosen its own."""
    if type(axis.get_major_locator()) in (AutoLocator, LogLocator):
        space(axis, keep_labels=not axis.isDefault_majfmt)


def suit(axis: Axis, variable: Variable, inches: float) -> None:
    """Tick an axis at least this long only at values that the variable can take."""
    if variable.integer:
        space(axis, integers=True)
    if not (levels := variable.levels):
        return
    stride = ceil(LEVEL_INCHES * len(levels) / inches - 1e-6)
    names = [shorten(each, 14) for each in levels[::stride]]
    room = 72 * inches * stride / len(levels)  # points
    size = min(TICK_SIZE, room / 1.13)
    is_upright = axis is axis.axes.xaxis and max(width(each, size) for each in names) > room
    axis.set_ticks(range(0, len(levels), stride), names, size=size, rotation=90 * is_upright)


def space(axis: Axis, *, keep_labels: bool = False, integers: bool = False) -> None:
    axis.set_major_locator(_Spaced(integers))
    axis.set_minor_formatter(NullFormatter())
    if not keep_labels:
        axis.set_major_formatter(_Whole())


def _labels(ticks: Sequence[float], *, log: bool) -> list[str]:
    if log or len(ticks) < 2:
        return [number(tick, 6 if log else 12) for tick in ticks]
    step = abs(ticks[1] - ticks[0])
    digits = floor(log10(max(map(abs, ticks)))) - floor(log10(step)) + 2
    return [number(tick if abs(tick) > 1e-6 * step else 0, min(digits, 15)) for tick in ticks]


class _Whole(Formatter):
    """No shared offset or power of ten: those are easy to miss, and collide with labels."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return number(x, 6)

    def format_ticks(self, values: list[float]) -> list[str]:
        assert isinstance(self.axis, Axis)
        return _labels(values, log=self.axis.get_scale() == "log")


class _Spaced(Locator):
    """As many round ticks as there is room for, given the width of their labels."""

    def __init__(self, integers: bool) -> None:
        self.integers = integers

    def __call__(self) -> Sequence[float]:
        axis = self.axis
        assert isinstance(axis, Axis)
        lower, upper = sorted(axis.get_view_interval())
        log, across = axis.get_scale() == "log", axis is axis.axes.xaxis
        box = axis.axes.bbox
        points = (box.width if across else box.height) * 72 / axis.axes.figure.dpi

        def has_room(ticks: list[float]) -> bool:
            places = np.log([lower, *ticks, upper]) if log else np.array([lower, *ticks, upper])
            gap = points * np.diff(places[1:-1]).min() / (places[-1] - places[0])
            size = _DIGIT_WIDTH * max(map(len, _labels(ticks, log=log))) if across else 1
            return bool(gap >= TICK_SIZE * (size + 1.2))

        ticks_for = _log_ticks if log else _linear_ticks
        choices = [ticks_for(lower, upper, most) for most in range(7, 1, -1)]
        if self.integers:
            choices = [[tick for tick in each if tick % 1 == 0] for each in choices]
        densest = choices[0]
        choices.append(densest[:: max(len(densest) - 1, 1)])  # the two outermost
        return next((each for each in choices if len(each) > 1 and has_room(each)), densest[:1])

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        assert isinstance(self.axis, Axis)
        stock = LogLocator() if self.axis.get_scale() == "log" else AutoLocator()
        stock.set_axis(self.axis)
        return stock.nonsingular(v0, v1)


@lru_cache(maxsize=1024)  # Matplotlib asks dozens of times for each axis
def _linear_ticks(lower: float, upper: float, most: int) -> list[float]:
    ticks = MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=2)
    slack = 1e-9 * (upper - lower)
    return [
        float(t) for t in ticks.tick_values(lower, upper) if lower - slack <= t <= upper + slack
    ]


def _log_ticks(lower: float, upper: float, most: int) -> list[float]:
    decades = range(floor(log10(lower)), ceil(log10(upper)) + 1)
    for multiples in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [m * 10.0**e for e in decades for m in multiples if lower <= m * 10.0**e <= upper]
        if len(ticks) <= most + 1:
            return ticks if len(ticks) > 1 else _linear_ticks(lower, upper, most)
    return ticks[:: ceil(len(ticks) / (most + 1))]
