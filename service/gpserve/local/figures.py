"""The figures of a local surrogate, as images that a notebook shows."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, NonNegativeInt

from gpserve.client.resources import File, listed
from gpserve.local.context import LocalContext, answer
from gpserve.local.files import write_whole
from gpserve.local.requests import as_request
from gpserve.schemas.base import Number, Request, Seed
from gpserve.schemas.figures import FigureQuery, Format, read_inputs, read_nominal
from gpserve.schemas.overrides import Overrides
from gpserve.schemas.validation import Source
from gpserve.usecases.drawings import RECIPES, require_figure


class _Options(Request):
    """What a route's parameters would check."""

    format: Format
    output: str | None = None
    inputs: list[str] | str = Field(default_factory=list)
    nominal: dict[str, int | float | str] = Field(default_factory=dict)
    point: NonNegativeInt | None = None
    source: Source | None = None
    threshold: float | None = None
    overrides: Overrides = Field(default_factory=Overrides)
    seed: Seed = 0
    answer: Number | None = None


class Image(bytes):
    def save(self, path: File) -> None:
        write_whole(path, self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__.upper()} image of {len(self):,} bytes>"


class Png(Image):
    def _repr_png_(self) -> bytes:
        return bytes(self)


class Svg(Image):
    def _repr_svg_(self) -> str:
        return self.decode()


def draw(context: LocalContext, figure: str, format: Format, options: Mapping[str, Any]) -> bytes:
    require_figure(figure, RECIPES)
    asked, definition = as_request(_Options, format=format, **options), context.surrogate.definition
    held = [f"{name}:{value}" for name, value in asked.nominal.items()]
    named: dict[str, Any] = {
        "inputs": read_inputs(listed(asked.inputs), definition.input_names),
        "nominal": read_nominal(held, definition.inputs),
    }
    query = FigureQuery(fit=context.fit.number, **dict(asked) | named)
    drawing = answer(RECIPES[figure](context, query))
    kinds: dict[Format, type[bytes]] = {"png": Png, "svg": Svg, "json": bytes}
    return kinds[format](answer(context.file(drawing)).content)
