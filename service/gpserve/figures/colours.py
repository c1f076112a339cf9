"""Colour as a scale."""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from gpserve.figures.parts import is_level, limits
from gpserve.figures.ticks import space
from gpserve.schemas.rows import Matrix


def scale_for(std: Matrix) -> Normalize:
    """A scale for standard deviations: logarithmic if they differ widely, over four decades."""
    lowest, highest = float(std.min()), float(std.max())
    if is_level(std):
        return Normalize(*limits(std))
    if highest > 10 * lowest:
        return LogNorm(max(lowest, 1e-4 * highest), highest, clip=True)
    return Normalize(lowest, highest)


def levels_of(norm: Normalize, count: int = 16) -> Matrix:
    return np.array(norm.inverse(np.linspace(0, 1, count + 1)), dtype=float)


def colour_bar(figure: Figure, coloured: ScalarMappable, label: str, **place: Any) -> None:
    smooth = ScalarMappable(coloured.norm, coloured.cmap)
    bar = figure.colorbar(smooth, label=label, **place)
    bar.outline.set_visible(False)
    space(bar.ax.xaxis if bar.orientation == "horizontal" else bar.ax.yaxis)
