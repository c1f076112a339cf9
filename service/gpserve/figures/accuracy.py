"""How good the model is: `predictions`, `calibration` and `convergence`."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpserve.figures.colours import colour_bar, scale_for
from gpserve.figures.parts import CONSTANT, empty_figure, limits
from gpserve.figures.style import (
    BAND,
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PINK,
    SKY,
    legend_below,
    new_figure,
    notice,
)
from gpserve.figures.text import Variable
from gpserve.figures.ticks import number
from gpserve.schemas.rows import Matrix
from gpserve.schemas.validation import Source


def held_out_runs(count: int, source: Source) -> str:
    return f"{count:,} {'test runs' if source == 'test' else 'training runs, each left out'}"


@dataclass(frozen=True)
class Predictions:
    output: Variable
    source: Source
    count: int
    relative_l2: float | None
    r2: float | None
    coverage_2sigma: float | None
    ids: list[int]  # of the runs that are plotted: all, or a few thousand and the worst
    y: Matrix
    mean: Matrix
    std: Matrix
    edges: Matrix  # of the histogram of all standardised residuals
    counts: Matrix


def draw_predictions(numbers: Predictions) -> Figure:
    facts = [f"{held_out_runs(numbers.count, numbers.source)}."]
    if numbers.relative_l2 is not None and numbers.r2 is not None:
        r2 = "above 0.9999" if numbers.r2 > 0.9999 else number(numbers.r2, 4)
        facts.append(f"Relative L2 error {number(numbers.relative_l2)}, R² {r2}.")
    if numbers.coverage_2sigma is not None:
        facts.append(f"{numbers.coverage_2sigma:.1%} lie within two standard deviations.")
    figure = new_figure(11, 4.5, f"Predictions of {numbers.output.short_name}", " ".join(facts))
    parity, histogram = figure.subplots(1, 2, width_ratios=(1.1, 1), gridspec_kw={"wspace": 0.06})

    ends = limits(np.concatenate([numbers.y, numbers.mean]))
    parity.plot(ends, ends, "--", color=GREY, lw=1, label="Perfect prediction")
    order, size = np.argsort(numbers.std), 24 if len(numbers.y) <= 600 else 12
    x, y, std = numbers.y[order], numbers.mean[order], numbers.std[order]
    if numbers.coverage_2sigma is None:
        parity.scatter(x, y, 40, color=BLUE, zorder=3)
        notice(histogram, f"{CONSTANT} and is predicted exactly, so there are no residuals.")
    else:
        norm = scale_for(std)
        points = parity.scatter(x, y, size, std, cmap="viridis", norm=norm, lw=0, zorder=3)
        colour_bar(figure, points, numbers.output.label(3, prefix="Std of "), ax=parity)
        _residuals(histogram, numbers.edges, numbers.counts)
    parity.set(xlim=ends, ylim=ends, title="Predicted against true")
    parity.set_xlabel(numbers.output.label(3.6, prefix="True "))
    parity.set_ylabel(numbers.output.label(3, prefix="Predicted "))
    legend_below(figure)
    return figure


def _residuals(axes: Axes, edges: Matrix, counts: Matrix) -> None:
    width, z = edges[1] - edges[0], np.linspace(edges[0], edges[-1], 200)
    density = counts / counts.sum() / width
    axes.bar(edges[:-1], density, width, align="edge", color=SKY, ec="white", label="Residuals")
    axes.plot(z, np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), color=INK, lw=1.4, label="N(0, 1)")
    label = "(true \N{MINUS SIGN} predicted) / std"
    if beyond := int(counts[0] + counts[-1]):
        label += f"; the outer bars hold all {beyond} beyond ±{edges[-2]:g}"
    axes.set(title="Standardised residuals", xlabel=label, ylabel="Density", xlim=edges[[0, -1]])


@dataclass(frozen=True)
class Calibration:
    output: Variable
    source: Source
    count: int
    nominal: Matrix  # empty if the output is constant
    empirical: Matrix
    chance_lower: Matrix  # 95% of the time, honest intervals would stay between these
    chance_upper: Matrix


def draw_calibration(numbers: Calibration) -> Figure:
    title = f"Calibration of {numbers.output.short_name}"
    if not len(numbers.nominal):
        return empty_figure(title, f"{CONSTANT} and is predicted exactly: nothing to calibrate.")
    caption = (
        f"{held_out_runs(numbers.count, numbers.source)}. Honest intervals follow the diagonal."
    )
    figure = new_figure(6.4, 5.06, title, caption)
    axes, nominal = figure.subplots(), 100 * numbers.nominal
    axes.plot(nominal, 100 * numbers.empirical, "o-", ms=4, label="This fit", zorder=3)
    axes.plot([0, 100], [0, 100], "--", color=GREY, lw=1, label="Ideal")
    chance = 100 * numbers.chance_lower, 100 * numbers.chance_upper
    axes.fill_between(nominal, *chance, color=BAND, lw=0, label="Within chance (95%)")
    # Each note goes in its corner only if the curve leaves that free.
    if numbers.empirical[numbers.nominal <= 0.35].max() < 0.85:
        axes.text(3, 97, "Cautious:\nintervals too wide", color=GREY, va="top")
    if numbers.empirical[numbers.nominal >= 0.65].min() > 0.15:
        axes.text(98, 3, "Over-confident:\nintervals too narrow", color=GREY, ha="right")
    axes.set(xlim=(0, 101), ylim=(-1, 102))
    axes.set(xlabel="Nominal coverage [%]", ylabel="Empirical coverage [%]")
    legend_below(figure)
    return figure


@dataclass(frozen=True)
class Curve:
    label: str
    rows: list[int]
    errors: list[float]


@dataclass(frozen=True)
class Convergence:
    output: Variable
    measured_on: str
    curves: list[Curve]  # of the relative L2 error; the fit's own comes first
    rate: float | None
    message: str


def draw_convergence(numbers: Convergence) -> Figure:
    title, own = f"Convergence of {numbers.output.short_name}", numbers.curves[0]
    if not any(own.errors):
        return empty_figure(title, numbers.message)
    figure = new_figure(6.4, 4.9, title, numbers.message)
    axes = figure.subplots()
    for curve, colour, marker in zip(
        numbers.curves, (BLUE, ORANGE, GREEN, PINK), "os^D", strict=False
    ):
        if any(curve.errors):
            errors = [error or np.nan for error in curve.errors]  # a log axis has no 0
            (line,) = axes.plot(curve.rows, errors, c=colour, marker=marker, label=curve.label)
            if curve is not own:  # larger and hollow, so that it shows where the two coincide
                line.set(lw=1.1, ms=10, mfc="none", zorder=1.9)
    ends = np.array([own.rows[0], own.rows[-1]])
    axes.plot(ends, max(own.errors) * ends[0] / ends, "--", color=GREY, lw=1, label="1/N")
    against = "the test runs" if numbers.measured_on == "test" else "held-out runs"
    axes.set(xscale="log", yscale="log", xlabel="Training runs, N")
    axes.set_ylabel(f"Relative L2 error on {against}")
    axes.set_xticks(own.rows, [f"{each:,}" for each in own.rows])
    axes.set_xticks([], minor=True)
    legend_below(figure, columns=2 + (len(numbers.curves) > 3))
    return figure
