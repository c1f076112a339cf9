"""Pieces that several figures are made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpserve.figures.style import BAND, BLUE, GREEN, INK, PINK, SKY, new_figure, notice
from gpserve.figures.text import IF_SET, Variable, shorten
from gpserve.figures.ticks import LEVEL_INCHES, number, suit
from gpserve.schemas.points import Cell
from gpserve.schemas.rows import Matrix
from gpserve_engine.arrays import Flags
from gpserve_engine.wording import listed

CONSTANT = "The output is the same in every run"
MOST_STEPS = 25  # of an integer input that are shown one by one, and not as a line
CHEAPER = ((SKY, "s"), (GREEN, "^"), (PINK, "v"))  # the colour and marker of each lower fidelity

Nominal = Mapping[str, Cell]


@dataclass(frozen=True)
class Span:
    """An input, and the values that a figure steps through."""

    input: Variable
    values: Matrix  # (m,) ascending
    log: bool
    without_runs: list[str] | None = field(default=None, metadata=IF_SET)  # of its levels

    @property
    def has_runs(self) -> Flags:
        """The values (m,) that set a scale. A level with no run would flatten all the rest."""
        if self.without_runs is None:
            return np.ones(len(self.values), dtype=bool)
        return np.array([each not in self.without_runs for each in self.input.levels or ()])

    @property
    def is_stepped(self) -> bool:
        """Whether there is nothing between its values, so that no line may join them."""
        return bool(self.input.levels) or (self.input.integer and len(self.values) <= MOST_STEPS)

    @property
    def level_inches(self) -> float:
        """The length that an axis needs to name all levels, or the first twenty's worth."""
        return LEVEL_INCHES * min(len(self.input.levels or ()), 20)

    @property
    def ends(self) -> tuple[float, float]:
        if self.input.levels:
            return -0.5, len(self.input.levels) - 0.5
        margin = max(0.5, 0.02 * np.ptp(self.values)) if self.is_stepped and not self.log else 0.0
        return self.values[0] - margin, self.values[-1] + margin

    def set_x(self, axes: Axes, inches: float, *, labelled: bool = True) -> None:
        """Put this input on an x axis that is at least this long."""
        axes.set_xscale("log" if self.log else "linear")
        suit(axes.xaxis, self.input, inches)
        axes.set(xlim=self.ends, xlabel=self.input.label(inches) if labelled else "")
        axes.tick_params(labelbottom=labelled)

    def set_y(self, axes: Axes, inches: float, *, labelled: bool = True) -> None:
        axes.set_yscale("log" if self.log else "linear")
        suit(axes.yaxis, self.input, inches)
        axes.set(ylim=self.ends, ylabel=self.input.label(inches) if labelled else "")
        axes.tick_params(labelleft=labelled)


@dataclass(frozen=True)
class Band:
    """Each (m,). Unless labelled otherwise, the bounds hold 95.45%, as two stds of a normal do."""

    mean: Matrix
    lower: Matrix
    upper: Matrix

    def plot(self, axes: Axes, along: Span, mean: str = "Mean", band: str = "2-sigma band") -> None:
        """A line in its band; or, on steps, points with error bars."""
        x = along.values
        if along.is_stepped:
            axes.plot(x, self.mean, "o", ms=4.5, color=BLUE, label=mean, zorder=3)
            axes.vlines(x, self.lower, self.upper, color=BAND, lw=6, label=band)
            axes.vlines(x, self.lower, self.upper, color=BLUE, lw=1)
        else:
            axes.plot(x, self.mean, color=BLUE, label=mean, zorder=3)
            axes.fill_between(x, self.lower, self.upper, color=BAND, lw=0, label=band)


@dataclass(frozen=True)
class Scatter:
    """Training runs, each (n,)."""

    x: Matrix
    y: Matrix
    fidelity: str | None = field(default=None, metadata=IF_SET)
    cheaper: list["Scatter"] | None = field(default=None, metadata=IF_SET)

    @property
    def heights(self) -> Matrix:
        """What an axis has to take in: not the runs of a cheap model that is far off."""
        every = np.concatenate([self.y, *(each.y for each in self.cheaper or ())])
        return every[np.abs(every - self.y.mean()) <= 3 * np.ptp(self.y)] if self.cheaper else every

    def plot(self, axes: Axes, across: Variable, up: Variable | None = None) -> None:
        def places(runs: Scatter) -> tuple[Matrix, Matrix, int]:
            y = jittered(runs.y, up, seed=1) if up else runs.y
            return jittered(runs.x, across, seed=0), y, 20 if len(runs.x) <= 200 else 7

        for runs, (colour, marker) in zip(self.cheaper or (), cycle(CHEAPER)):
            label = at_fidelity("Runs", runs.fidelity)
            dots = axes.scatter(*places(runs), marker=marker, fc="none", ec=colour, lw=0.9)
            dots.set(label=label, zorder=2.5)
        x, y, size = places(self)
        dots = axes.scatter(x, y, size, INK, ec="white", lw=size / 30, zorder=4, clip_on=False)
        dots.set_label(at_fidelity("Runs", self.fidelity) if self.fidelity else "Training runs")


def at_fidelity(noun: str, fidelity: str | None) -> str:
    return f"{noun}, {shorten(fidelity, 14)}" if fidelity else noun


def jittered(values: Matrix, variable: Variable, seed: int) -> Matrix:
    """Points spread about their level, where they would hide each other."""
    reach = 0.22 if variable.levels else 0.0
    return values + np.random.default_rng(seed).uniform(-reach, reach, len(values))


def is_level(values: Matrix) -> bool:
    """Whether values differ by too little to put ticks between them."""
    return bool(np.ptp(values) <= max(1e-12 * np.abs(values).max(), 1e-280))


def limits(values: Matrix) -> tuple[float, float]:
    """Axis limits with a margin, also about a constant."""
    margin = (0.01 * abs(values.max()) or 1.0) if is_level(values) else 0.05 * np.ptp(values)
    return float(values.min() - margin), float(values.max() + margin)


def set_axis(axes: Axes, which: str, shown: Variable, values: Matrix, log: bool) -> None:
    ends = np.exp(limits(np.log(values))) if log else limits(values)
    axes.set(**{f"{which}scale": "log" if log else "linear"})
    suit(getattr(axes, f"{which}axis"), shown, 2.4)
    axes.set(**{f"{which}lim": (-0.5, len(shown.levels) - 0.5) if shown.levels else ends})
    axes.set(**{f"{which}label": shown.label(2.4)})


def held_at(nominal: Nominal, *shown: Span) -> str:
    """A sentence on where the inputs that are not shown are held; empty if there are none."""
    names = {span.input.name for span in shown}
    others = {name: value for name, value in nominal.items() if name not in names}
    if len(others) > 4:
        return (
            f"{'The other' if shown else 'All'} {len(others)} inputs are held at the nominal point."
        )
    values = (f"{shorten(name, 24)} = {_written(value)}" for name, value in others.items())
    return f"Held at {', '.join(values)}." if others else ""


def off_scale(*shown: Span) -> str:
    """A sentence on the levels that have no run; empty if all have."""
    levels = [shorten(each, 24) for span in shown for each in span.without_runs or ()]
    return (
        f"Levels with no run, whose std may be off the scale: {listed(levels, 3)}."
        if levels
        else ""
    )


def _written(cell: Cell) -> str:
    if isinstance(cell, str):
        return shorten(cell, 24)
    return number(cell, 15 if isinstance(cell, int) else 4)


def empty_figure(title: str, reason: str) -> Figure:
    figure = new_figure(6.4, 2.4, title)
    notice(figure.subplots(), reason)
    return figure
