"""The last step of every task that makes a figure."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from matplotlib.figure import Figure

from gpserve.figures.style import MEDIA_TYPES, render
from gpserve.tasks import File, Work

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Numbers = TypeVar("Numbers", bound="DataclassInstance")


def deliver(work: Work, numbers: Numbers, draw: Callable[[Numbers], Figure]) -> object:
    """The figure in the format that was asked for: an image, or its numbers as JSON."""
    wanted = work.parameters["format"]
    if wanted == "json":
        return {"fit": work.fit and work.fit.number, **vars(numbers)}
    return File(render(lambda: draw(numbers), wanted), MEDIA_TYPES[wanted])
