"""A posterior beside its prior, and the measurements against what it predicts."""

from dataclasses import dataclass
from itertools import combinations_with_replacement, cycle
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from gpserve.figures.parts import jittered, limits
from gpserve.figures.style import BAND, BLUE, GREY, INK, PALETTE, legend_below, new_figure
from gpserve.figures.text import Variable, shorten
from gpserve.figures.ticks import space, suit
from gpserve.schemas.rows import Matrix

MOST_INPUTS = 6
MOST_MATCHES = 3
_WIDTH, _MATCH_HEIGHT = 10.0, 2.3  # inches
_BINS = 36
_MOST_NAMED = 24  # scalars along an axis
_MOST_ERROR_BARS = 120


@dataclass(frozen=True)
class Marginal:
    input: Variable
    posterior: Matrix  # samples
    prior: Matrix
    log: bool

    @property
    def ends(self) -> tuple[float, float]:
        """The prior's range, unless the posterior would be lost in it."""
        if self.input.levels:
            return -0.5, len(self.input.levels) - 0.5
        own, prior = (
            np.quantile(self._warp(k), [0.002, 0.998]) for k in (self.posterior, self.prior)
        )
        reach = np.ptp(own) or np.ptp(prior)
        wider = np.clip(prior, own[0] - reach, own[1] + reach)
        lower, upper = limits(np.concatenate([own, wider]))
        if self.input.integer:
            lower, upper = np.floor(lower + 0.5) - 0.5, np.ceil(upper - 0.5) + 0.5
        return (np.exp(lower), np.exp(upper)) if self.log else (lower, upper)

    def densities(self) -> tuple[Matrix, Matrix, Matrix]:
        """The edges of some bins, and the posterior's and the prior's share of each."""
        lower, upper = self.ends
        is_stepped = (self.input.levels or self.input.integer) and upper - lower <= 200
        count = round(upper - lower) if is_stepped else _BINS
        edges = (np.geomspace if self.log else np.linspace)(lower, upper, count + 1)
        prior = np.histogram(self.prior, edges)[0] / len(self.prior)
        if not is_stepped:  # a narrow bin holds few of the prior's samples, or none
            shares = np.linspace(0, 1, 33)
            prior = np.diff(np.interp(edges, np.quantile(self.prior, shares), shares))
        return edges, np.histogram(self.posterior, edges)[0] / len(self.posterior), prior

    def _warp(self, values: Matrix) -> Matrix:
        return np.log(values) if self.log else values


@dataclass(frozen=True)
class Match:
    """Of a field, a row for each experiment; of scalars, one row. Arrays are (rows, points)."""

    output: Variable
    along: Variable  # scalars are its levels, or are counted by it
    at: Matrix  # (points,) ascending
    log: bool
    is_curve: bool
    y: Matrix
    y_std: Matrix
    fitted: Matrix
    lower: Matrix
    upper: Matrix


@dataclass(frozen=True)
class Posterior:
    marginals: list[Marginal]
    all_inputs: int
    matches: list[Match]
    all_matches: int
    notes: list[str]


def draw(numbers: Posterior) -> Figure:
    count, notes = len(numbers.marginals), list(numbers.notes)
    if count < numbers.all_inputs:
        notes.append(f"Shown: {count} of {numbers.all_inputs} inputs.")
    if len(numbers.matches) < numbers.all_matches:
        notes.append(f"Shown: {len(numbers.matches)} of {numbers.all_matches} sets of values.")
    heights = [min(1.9 * count + 0.7, 8.5)]
    heights += [_MATCH_HEIGHT + 0.8 * bool(each.along.levels) for each in numbers.matches]
    figure = new_figure(_WIDTH, sum(heights), "Posterior of the unknown inputs", " ".join(notes))
    places = figure.add_gridspec(len(heights), height_ratios=heights)
    _pairs(figure, places[0], numbers.marginals)
    for k, each in enumerate(numbers.matches, 1):
        halves = places[k].subgridspec(1, 2)
        _match(figure.add_subplot(halves[0]), figure.add_subplot(halves[1]), each)
    legend_below(figure, columns=5)
    return figure


def _pairs(figure: Figure, place: SubplotSpec, marginals: list[Marginal]) -> None:
    count = len(marginals)
    grid, inches = place.subgridspec(count, count), min(1.6, 7.0 / count)
    for column, row in combinations_with_replacement(range(count), 2):
        axes, across, up = figure.add_subplot(grid[row, column]), marginals[column], marginals[row]
        if row == column:
            edges, posterior, prior = across.densities()
            axes.stairs(posterior, edges, fill=True, color=BAND, ec=BLUE, lw=1, label="Posterior")
            axes.stairs(prior, edges, baseline=None, color=GREY, ls="--", lw=1.1, label="Prior")
            axes.set(yticks=[])
        else:
            for part, colour, size in (("prior", GREY, 1.5), ("posterior", BLUE, 2.5)):
                x, y = (
                    jittered(getattr(each, part)[:800], each.input, seed)
                    for seed, each in enumerate((across, up))
                )
                axes.plot(x, y, ".", color=colour, ms=size, mew=0, alpha=0.6, rasterized=True)
            _set_axis(axes, "y", up, inches, labelled=column == 0)
        _set_axis(axes, "x", across, inches, labelled=row == count - 1)


def _set_axis(
    axes: Axes, which: Literal["x", "y"], shown: Marginal, inches: float, *, labelled: bool
) -> None:
    axes.set(**{f"{which}scale": "log" if shown.log else "linear"})
    suit(getattr(axes, f"{which}axis"), shown.input, inches)
    label = shown.input.label(inches) if labelled else ""
    axes.set(**{f"{which}lim": shown.ends, f"{which}label": label})
    axes.tick_params(which, **{"labelleft" if which == "y" else "labelbottom": labelled})


def _match(values: Axes, misses: Axes, match: Match) -> None:
    at, step = match.at, len(match.at) // 1_000 + 1
    stds = np.hypot(match.y_std, (match.upper - match.lower) / 4)
    in_stds = (match.y - match.fitted) / np.where(stds > 0, stds, np.nan)
    colours = [INK] if len(match.y) == 1 else PALETTE
    size = 3.5 if match.y.size <= _MOST_ERROR_BARS else 1.5
    for k, colour in zip(range(len(match.y)), cycle(colours)):
        fitted, lower, upper = (
            each[k, ::step] for each in (match.fitted, match.lower, match.upper)
        )
        if match.is_curve:
            values.fill_between(
                at[::step], lower, upper, color=BAND, lw=0, label="Its 95% interval"
            )
        else:
            values.vlines(at[::step], lower, upper, color=BAND, lw=5, label="Its 95% interval")
        values.plot(at[::step], fitted, "-" if match.is_curve else "_", color=BLUE, label="Fitted")
        if match.y.size <= _MOST_ERROR_BARS:
            reach = 2 * match.y_std[k]
            values.vlines(at, match.y[k] - reach, match.y[k] + reach, color=colour, lw=0.8)
        dots: dict[str, Any] = {
            "color": colour,
            "ms": size,
            "mew": 0,
            "rasterized": match.y.size > 2_000,
        }
        values.plot(at, match.y[k], "o", label="Measured, with 2 std", **dots)
        misses.plot(at, in_stds[k], "o", **dots)
    misses.axhspan(-2, 2, color=BAND, lw=0, alpha=0.5)
    values.set_title(f"Measured and fitted {shorten(match.output.label(4, lines=1), 40)}")
    misses.set_title("Measured less fitted, in stds")
    for axes in (values, misses):
        axes.set_xscale("log" if match.log else "linear")
        if match.along.levels and len(at) <= _MOST_NAMED:
            suit(axes.xaxis, match.along, 4.2)
            axes.set_xlim(-0.5, len(at) - 0.5)
        else:
            space(axes.xaxis, integers=not np.any(at % 1))
            axes.set_xlabel(match.along.label(4))
