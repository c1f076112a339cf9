"""Users' names as labels: always plain text, and never wider than their place."""

import textwrap
from dataclasses import dataclass, field
from functools import lru_cache

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from gpserve.schemas.surrogates import Input, Output

LABEL_SIZE = 9.5  # points
# The metadata of a field that a figure's JSON leaves out while it has its default.
IF_SET = {"if_set": True}


@dataclass(frozen=True)
class Variable:
    name: str
    unit: str | None = None
    levels: list[str] | None = field(default=None, metadata=IF_SET)  # its values index these
    integer: bool = field(default=False, metadata=IF_SET)

    @classmethod
    def of(cls, declared: Input | Output) -> "Variable":
        if isinstance(declared, Output):
            return cls(declared.name, declared.unit)
        return cls(declared.name, declared.unit, declared.levels, declared.type == "integer")

    @property
    def short_name(self) -> str:
        """The name, for use inside a sentence."""
        return shorten(self.name, 40)

    def label(self, inches: float = 3.0, *, prefix: str = "", lines: int = 2) -> str:
        """An axis label, "name [unit]", for an axis at least this long."""
        unit = f" [{shorten(self.unit, 16)}]" if self.unit else ""
        for length in (80, 60, 45, 34, 26, 20, 16, 12, 9, 6):
            wrapped = wrap(f"{prefix}{shorten(self.name, length)}{unit}", inches)
            if wrapped.count("\n") < lines:
                break
        return wrapped


def shorten(text: str, length: int) -> str:
    """Cut out the middle, since similar names tend to differ at their ends."""
    # XML has no way to write most control characters.
    text = "".join(each if each.isprintable() else " " for each in text)
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"


def wrap(text: str, inches: float, size: float = LABEL_SIZE, weight: str = "normal") -> str:
    """Break text into lines that measure no more than `inches`."""
    columns = max(len(text), 1)
    while True:
        lines = textwrap.wrap(text, columns) or [""]
        widest = max(width(line, size, weight) for line in lines)
        if widest <= 72 * inches or columns == 1:
            return "\n".join(lines)
        columns = max(1, min(columns - 1, int(columns * 72 * inches / widest) + 2))


@lru_cache(maxsize=1024)
def width(line: str, size: float, weight: str = "normal") -> float:
    """In points."""
    font = FontProperties(size=size, weight=weight)
    return text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]
