"""The look that all figures share, and the step from a figure to bytes."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends import backend_agg, backend_svg  # noqa: F401  # once, for all forks
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.layout_engine import ConstrainedLayoutEngine

from gpserve.figures.text import LABEL_SIZE, wrap
from gpserve.figures.ticks import TICK_SIZE, tidy

ImageFormat = Literal["png", "svg"]
MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
)
INK, GREY, FAINT = "#1B2733", "#5C6B7A", "#E3E8ED"
BAND = "#CFE3F1"  # an interval behind a BLUE line

_MARGIN = 0.14  # inches
# Matplotlib's own font has Latin, Greek and Cyrillic. A PNG takes other scripts from these.
_OTHER_SCRIPTS = {"Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Hiragino Sans"}

_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "text.hinting": "no_hinting",  # so that text is as wide as it was measured, at any size
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "gpserve",  # the same figure gives the same bytes
    "font.family": ["sans-serif", *sorted(_OTHER_SCRIPTS & set(fontManager.get_font_names()))],
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": LABEL_SIZE,
    "text.color": INK,
    "axes.prop_cycle": matplotlib.cycler(color=PALETTE),  # type: ignore[attr-defined]
    "axes.titlesize": LABEL_SIZE + 0.5,
    "axes.titlelocation": "left",
    "axes.labelcolor": INK,
    "axes.edgecolor": "#A9B4BF",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "xtick.color": "#A9B4BF",
    "ytick.color": "#A9B4BF",
    "xtick.labelcolor": GREY,
    "ytick.labelcolor": GREY,
    "xtick.labelsize": TICK_SIZE,
    "ytick.labelsize": TICK_SIZE,
    "lines.linewidth": 1.8,
    "legend.frameon": False,
    "legend.fontsize": 9,
}


def new_figure(width: float, height: float, title: str, caption: str = "") -> Figure:
    """A figure with `width` by `height` inches for its plots, under a title and a caption."""
    room = width - 2 * _MARGIN - 0.1
    title, caption = wrap(title, room, 12, "bold"), wrap(caption, room, 9)
    title_height = 0.21 * len(title.splitlines()) + 0.04
    heading = _MARGIN + title_height + 0.16 * len(caption.splitlines())
    total = height + heading
    layout = ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.1, rect=(0, 0, 1, height / total))
    figure = Figure(figsize=(width, total), layout=layout)
    left, top = _MARGIN / width, 1 - _MARGIN / total
    figure.text(left, top, title, size=12, weight="bold", va="top")
    figure.text(left, top - title_height / total, caption, size=9, color=GREY, va="top")
    return figure


def legend_below(figure: Figure, columns: int = 4) -> None:
    """One legend for every labelled artist, under the plots, where it can hide no data."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def notice(axes: Axes, message: str) -> None:
    """Say why there is nothing to plot, in place of the plot."""
    axes.set_axis_off()
    axes.text(0.5, 0.5, wrap(message, 3.6, 10), size=10, color=GREY, ha="center", va="center")


@contextmanager
def drawn(draw: Callable[[], Figure]) -> Iterator[Figure]:
    """The figure that `draw` makes, in this style. Matplotlib's settings are global: one thread."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # whatever the operator's matplotlibrc says
        matplotlib.rcParams.update(_SETTINGS)
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = draw()
        for axes in figure.axes:
            tidy(axes.xaxis)
            tidy(axes.yaxis)
        yield figure


def render(draw: Callable[[], Figure], image_format: ImageFormat) -> bytes:
    image = io.BytesIO()
    metadata = {"Date": None} if image_format == "svg" else None
    with drawn(draw) as figure:
        figure.savefig(image, format=image_format, dpi=150, metadata=metadata)
    return image.getvalue()
