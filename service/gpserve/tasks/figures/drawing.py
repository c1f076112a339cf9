"""What all tasks that make a figure share."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from matplotlib.figure import Figure

from gpserve.figures.style import MEDIA_TYPES, render
from gpserve.figures.text import IF_SET, Variable
from gpserve.schemas.base import to_json
from gpserve.schemas.figures import Format
from gpserve.tasks import File, P, Payload, R, Work

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Numbers = TypeVar("Numbers", bound="DataclassInstance")


class FigureParameters(Payload):
    format: Format


class AnswerParameters(FigureParameters, Generic[P, R]):
    """For the figure of an answer that was kept."""

    question: P
    answer: R
    inputs: list[str]  # to show


def deliver(
    work: Work, asked: FigureParameters, numbers: Numbers, draw: Callable[[Numbers], Figure]
) -> File:
    """The figure in the format that was asked for: an image, or its numbers as JSON."""
    if asked.format == "json":
        content = to_json({"fit": work.fit and work.fit.number, **_plain(numbers)})
        return File(content, "application/json")
    return File(render(lambda: draw(numbers), asked.format), MEDIA_TYPES[asked.format])


def _plain(value: Any) -> Any:
    """Dataclasses as objects, less the fields that are there only if they are set."""
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if not is_dataclass(value):
        return value
    return {
        each.name: _plain(held)
        for each in fields(value)
        if (held := getattr(value, each.name)) is not each.default or each.metadata != IF_SET
    }


def output_named(work: Work, name: str) -> Variable:
    return Variable.of(work.definition.output(name))
