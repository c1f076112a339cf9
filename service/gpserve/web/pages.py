"""What each page shows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import ceil, log10
from typing import Any, Literal, TypeVar, get_args, get_origin
from urllib.parse import urlencode

from anyio import to_thread
from pydantic import BaseModel, Field

from gpserve.errors import ConflictError, NotFoundError
from gpserve.figures.layout import Line, coordinates_of, lay_out, spans_decades
from gpserve.runtime.catalog import Served
from gpserve.runtime.node import Node
from gpserve.schemas.base import MAX_INTEGER, Number, to_json
from gpserve.schemas.comparisons import MOST_FITS
from gpserve.schemas.distributions import Distribution
from gpserve.schemas.evaluations import EvaluationPage, Split
from gpserve.schemas.fits import FitPage, Options
from gpserve.schemas.suggestions import MOST_POINTS, MOST_POINTS_FROM_A_FIT
from gpserve.schemas.surrogates import Input, Surrogate
from gpserve.tasks.figures.views import default_nominal
from gpserve.usecases import evaluations, fits, listings, surrogates
from gpserve_engine.diagnostics.sections import explored, ranked_inputs

ROWS_A_PAGE = 10
FITS_A_PAGE = 20
_BRIEF_ROWS, _MOST_KEPT_SLIDERS = 2_000, 256
_LIVE_PIXELS = 160  # along each side of a map that follows the sliders

Page = TypeVar("Page", EvaluationPage, FitPage)


def _words(annotation: object) -> list[str]:
    """The strings that a type allows: a Literal, or a union that holds one."""
    literals = [each for each in (annotation, *get_args(annotation)) if get_origin(each) is Literal]
    return [word for each in literals for word in get_args(each)]


# What the forms offer, taken from the API's own schemas.
_CHOICES = {
    "fit_options": {
        name: _words(field.annotation)
        for name, field in Options.model_fields.items()
        if field.default == "auto"
    },
    "distributions": {
        get_args(family.model_fields["type"].annotation)[0]: family
        for family in get_args(get_args(Distribution)[0])
    },
    "most_compared": MOST_FITS,
    "most_points": MOST_POINTS,
    "most_points_from_a_fit": MOST_POINTS_FROM_A_FIT,
}


class View(BaseModel):
    """What a surrogate's page shows: the query of its address."""

    fit: Number | None = None
    output: str | None = None
    fits_offset: int = Field(0, ge=0, le=MAX_INTEGER)
    split: Split = "train"
    withdrawn: bool = False
    fidelity: str | None = None  # of the runs that are listed; by default all
    offset: int = Field(0, ge=0, le=MAX_INTEGER)
    row: Number | None = None  # turns to the split, and the page of it, that hold this run

    def query(self, **changes: object) -> dict[str, Any]:
        changed = self.model_copy(update={"row": None, **changes})
        return changed.model_dump(exclude_defaults=True)

    def link(self, **changes: object) -> str:
        return f"?{urlencode(self.query(**changes))}"


@dataclass(frozen=True)
class Slider:
    input: Input
    column: int
    lower: float
    upper: float
    value: float
    log: bool
    levels: Sequence[str]  # those that the fit knows

    @property
    def varies(self) -> bool:
        return self.lower < self.upper


_known_sliders: dict[tuple[object, ...], list[Slider]] = {}


def index(node: Node) -> dict[str, Any]:
    found = surrogates.get_all(node)
    served = {}
    for each in found:
        with suppress(NotFoundError, ConflictError):  # it has just been deleted, or has no fit
            served[each.name] = fits.get_served(node, each.name)
    return {"surrogates": found, "served": served}


async def surrogate(node: Node, name: str, view: View) -> dict[str, Any]:
    context, output = await to_thread.run_sync(_stored, node, name, view), view.output
    context |= {"output": None, "sliders": [], **_CHOICES}
    if context["fit"] is not None:
        served = await node.catalog.served(name, context["fit"].number)
        declared = {each.name: each for each in served.definition.outputs}
        if output is not None and output not in declared:
            raise NotFoundError(f"{name} has no output named {output[:200]!r}.")
        # Another fit may lack the output that was shown before the user switched to it.
        shown = output if output in served.fitted.models else served.fitted.output_names[0]
        assert shown is not None
        context["output"] = declared[shown]
        context["sliders"] = await _kept_sliders(node, context["surrogate"], served, shown)
    return context


async def _kept_sliders(node: Node, found: Surrogate, served: Served, output: str) -> list[Slider]:
    """They take a look at every run, and many predictions: seconds, for a large fit."""
    inputs, place = to_json(served.definition.inputs), served.definition.output_names.index(output)
    key = (found.name, found.created_at, served.number, inputs, place)  # names may be swapped
    if (sliders := _known_sliders.get(key)) is None:
        is_brief = len(served.fitted.model(output).runs) <= _BRIEF_ROWS
        sliders = await node.compute(partial(_sliders, served, output), brief=is_brief)
        if len(_known_sliders) >= _MOST_KEPT_SLIDERS:
            _known_sliders.clear()
        _known_sliders[key] = sliders
    return sliders


def _stored(node: Node, name: str, view: View) -> dict[str, Any]:
    found = surrogates.get(node, name)
    number = view.fit or found.served_fit
    view, missing_row = _turned_to_row(node, name, view)
    read_rows = partial(listings.page, node, name, view.split, fields=False)
    listed_rows = partial(read_rows, withdrawn=view.withdrawn, fidelity=view.fidelity)
    offset, rows = _page(listed_rows, view.offset, ROWS_A_PAGE)
    fits_offset, listed = _page(partial(fits.page, node, name), view.fits_offset, FITS_A_PAGE)
    columns = zip(*([*row.x, *row.y] for row in rows.items), strict=True)
    return {
        "view": view.model_copy(update={"offset": offset, "fits_offset": fits_offset}),
        "surrogate": found,
        "fit": number and fits.get_served(node, name, number),
        "changes": number and fits.changes_since(node, name, number),
        "fits": listed,
        "fits_a_page": FITS_A_PAGE,
        "rows": rows,
        "rows_a_page": ROWS_A_PAGE,
        "missing_row": missing_row,
        "withdrawn": read_rows(limit=0, withdrawn=True).total,
        "digits": [_digits_to_tell_apart(column) for column in columns],
    }


def _turned_to_row(node: Node, name: str, view: View) -> tuple[View, int | None]:
    """The view that holds the row that is asked for; and its id, if there is no such row."""
    if view.row is None:
        return view, None
    try:
        row, place = evaluations.locate(node, name, view.row)
    except NotFoundError:
        return view, view.row
    where = {"row": row.id, "split": row.split, "withdrawn": row.withdrawn, "fidelity": None}
    return view.model_copy(update=where | {"offset": place - place % ROWS_A_PAGE}), None


def _page(read: Callable[..., Page], offset: int, size: int) -> tuple[int, Page]:
    """A page and its offset. If the list has shrunk to end before it, the last page."""
    page = read(offset=offset, limit=size)
    if page.items or not offset:
        return offset, page
    offset = max(page.total - 1, 0) // size * size
    return offset, read(offset=offset, limit=size)


def _digits_to_tell_apart(column: Sequence[object]) -> int:
    """Six, or more for values such as timestamps, which differ little for their size."""
    sizes = [abs(value) for value in column if isinstance(value, int | float)] or [0.0]
    spread = max(sizes) - min(sizes)
    return min(max(6, 3 + ceil(log10(max(sizes) / spread))), 15) if spread else 6


def _sliders(served: Served, output: str) -> list[Slider]:
    """One for each input: the most influential first, and last those that never varied."""
    model, inputs = served.fitted.model(output), served.definition.inputs
    nominal, ranked = default_nominal(served.definition, model).tolist(), ranked_inputs(model)
    x, types = explored(model), model.runs.types
    lower, upper = x.min(axis=0).tolist(), x.max(axis=0).tolist()
    return [
        Slider(
            inputs[j], j, lower[j], upper[j], nominal[j], spans_decades(x[:, j]), types[j].levels
        )
        for j in dict.fromkeys([*ranked, *range(len(inputs))])
    ]


def layout(node: Node, name: str, output: str) -> dict[str, Any]:
    """Where the live chart puts each value of a field, as the figures do."""
    definition = surrogates.get(node, name).definition
    if output not in definition.field_names:
        raise NotFoundError(f"{name} has no field named {output[:200]!r}.")
    found = lay_out(coordinates_of(definition.output(output)), _LIVE_PIXELS)
    if isinstance(found, Line):
        starts = found.columns()
        return {"line": vars(found) | {"starts": starts, "at": found.at[starts]}}
    return {"raster": vars(found) | {"aspect": found.aspect}}
