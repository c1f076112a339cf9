"""Pieces that several figures are made of."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpserve.figures.style import BAND, BLUE, INK, new_figure, notice
from gpserve.figures.text import Variable, shorten
from gpserve.figures.ticks import number
from gpserve.schemas.rows import Matrix

CONSTANT = "The output is the same in every run"


@dataclass(frozen=True)
class Span:
    """An input, and the values that a figure steps through."""

    input: Variable
    values: Matrix  # (m,) ascending
    log: bool

    def set_x(self, axes: Axes, inches: float | None) -> None:
        """Put this input on the x axis; unlabelled if no length is given."""
        axes.set(xscale="log" if self.log else "linear", xlim=self.values[[0, -1]])
        if inches:
            axes.set_xlabel(self.input.label(inches))
        axes.tick_params(labelbottom=bool(inches))

    def set_y(self, axes: Axes, inches: float | None) -> None:
        axes.set(yscale="log" if self.log else "linear", ylim=self.values[[0, -1]])
        if inches:
            axes.set_ylabel(self.input.label(inches))
        axes.tick_params(labelleft=bool(inches))


@dataclass(frozen=True)
class Band:
    """Each (m,). The bounds hold 95.45%, as two standard deviations of a normal do."""

    mean: Matrix
    lower: Matrix
    upper: Matrix

    def plot(self, axes: Axes, x: Matrix) -> None:
        axes.plot(x, self.mean, color=BLUE, label="Mean", zorder=3)
        axes.fill_between(x, self.lower, self.upper, color=BAND, lw=0, label="2-sigma band")


@dataclass(frozen=True)
class Scatter:
    """Training runs, each (n,)."""

    x: Matrix
    y: Matrix

    def plot(self, axes: Axes) -> None:
        size = 20 if len(self.x) <= 200 else 7
        dots = axes.scatter(self.x, self.y, size, INK, ec="white", lw=size / 30, zorder=4)
        dots.set(label="Training runs", clip_on=False)


def is_level(values: Matrix) -> bool:
    """Whether values differ by too little to put ticks between them."""
    return bool(np.ptp(values) <= max(1e-12 * np.abs(values).max(), 1e-280))


def limits(values: Matrix) -> tuple[float, float]:
    """Axis limits with a margin, also about a constant."""
    margin = (0.01 * abs(values.max()) or 1.0) if is_level(values) else 0.05 * np.ptp(values)
    return float(values.min() - margin), float(values.max() + margin)


def held_at(nominal: dict[str, float], *shown: Span) -> str:
    """A sentence on where the inputs that are not shown are held; empty if there are none."""
    names = {span.input.name for span in shown}
    others = {name: value for name, value in nominal.items() if name not in names}
    if len(others) > 4:
        return f"The other {len(others)} inputs are held at the nominal point."
    values = (f"{shorten(name, 24)} = {number(value, 4)}" for name, value in others.items())
    return f"Held at {', '.join(values)}." if others else ""


def empty_figure(title: str, reason: str) -> Figure:
    figure = new_figure(6.4, 2.4, title)
    notice(figure.subplots(), reason)
    return figure
