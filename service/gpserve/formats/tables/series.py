"""Headers that differ only in a number, such as `u0`, `u1`, or `T @ t=0.1`, `T @ t=0.2`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gpserve.formats.tables.cells import as_text
from gpserve.formats.tables.numbers import CellError, is_number, read_numbers
from gpserve.formats.tables.table import Table
from gpserve.schemas.rows import Matrix

_LONGEST_HEADER = 1_000

_NUMBER = r"(?:(?<![^\W_])-)?(?<![0-9])[0-9]++(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
_NUMBERS = re.compile(f"({_NUMBER})")
_ASSIGNED = re.compile(rf"(?<==) ?({_NUMBER})")
_BRACKETED = re.compile(rf"(.*[\[(])( ?{_NUMBER}(?:[,; ]+{_NUMBER})* ?[\])])")
_LAST = re.compile(rf"(.*?)({_NUMBER})([^0-9(\[]*+(?:[\[(][^\[(]*)?)")  # a unit may follow
_NAME_AND_AXIS = re.compile(r"(.*?)[\[(@]((?:[^\[\]()@]|\[[^\[\]]*\]|\([^()]*\))++)")
_SEPARATORS = " _.,;:@=[(-"
_NUMBER_FOLLOWS = re.compile(rf"[{re.escape(_SEPARATORS)}]*+(?:[0-9]|[Ol](?![^\W\d]))")


@dataclass(frozen=True)
class Series:
    """Columns that belong together, in the table's order."""

    columns: list[int]
    name: str = ""  # what the headers begin with
    axes: tuple[str, ...] = ()  # what they call their numbers, as in "t=0.1"
    numbers: Matrix | None = None  # (columns, numbers that vary)

    @property
    def ranks(self) -> Matrix | None:
        """The numbers, if they only count the columns, in whatever order."""
        if self.numbers is None or self.axes or self.numbers.shape[1] != 1:
            return None
        counts = self.numbers[:, 0]
        return counts if (np.diff(np.sort(counts)) == 1).all() and not counts[0] % 1 else None

    @property
    def may_be_labels(self) -> bool:
        """Whole numbers after a name, as in n101 and n205, need not be coordinates."""
        return bool(
            self.name
            and not self.axes
            and self.numbers is not None
            and not (self.numbers % 1).any()
        )

    @property
    def is_unordered(self) -> bool:
        """Labels that neither count nor rise, as those of sensors or of experiments."""
        if self.numbers is None or self.ranks is not None or self.numbers.shape[1] > 1:
            return False
        return self.may_be_labels and np.ptp(np.sign(np.diff(self.numbers[:, 0]))) > 0


def point_names(name: str, size: int, coordinates: Mapping[str, Sequence[float]]) -> list[str]:
    """A header for each value of a field: `u[t=0.1]`, or with no coordinates `u[0]`."""
    if not coordinates:
        return [f"{name}[{index}]" for index in range(size)]
    axes = (
        [f"{axis}={as_text(float(each))}" for each in values]
        for axis, values in coordinates.items()
    )
    return [f"{name}[{', '.join(point)}]" for point in zip(*axes, strict=True)]


def find_series(table: Table, columns: Iterable[int]) -> list[Series]:
    """Those among `columns`. Two may be interleaved, as in u0, v0, u1, v1."""
    found: dict[tuple[str, ...], dict[int, list[str]]] = {}
    for j in columns:
        if len(parts := _split(table.names[j])) > 1:
            found.setdefault(tuple(parts[::2]), {})[j] = parts[1::2]
    return [_series(table, words, numbers) for words, numbers in found.items()]


def as_series(table: Table, columns: list[int]) -> Series:
    """These columns, with what their headers say if they are all alike."""
    found = find_series(table, columns)
    return found[0] if found and found[0].columns == columns else Series(columns)


def are_alike(one: str, other: str) -> bool:
    return _split(one)[::2] == _split(other)[::2]


def is_misprint(header: str, model: str) -> bool:
    """Whether a header was meant to be like another of a series, as `u9x` or `uO` is like `u1`."""
    start = _split(model)[0].rstrip(_SEPARATORS)
    is_near = header.startswith(start) and _NUMBER_FOLLOWS.match(header, len(start))
    return bool(is_near) and not are_alike(header, model)


def _split(header: str) -> list[str]:
    """Words and numbers in turn. A digit in a name, as in `CO2[5]`, is part of the words."""
    if len(header) > _LONGEST_HEADER:
        return [header]
    if is_number(header):
        return ["", header, ""]
    if "=" in header:
        return _ASSIGNED.split(header)
    if parts := _BRACKETED.fullmatch(header):
        first, *rest = _NUMBERS.split(parts[2])
        return [parts[1] + first, *rest]
    return list(parts.groups()) if (parts := _LAST.fullmatch(header)) else [header]


def _series(table: Table, words: Sequence[str], cells: Mapping[int, list[str]]) -> Series:
    name, axes = words[0], [word.strip(_SEPARATORS) for word in words[1:-1]]
    if is_assigned := name.endswith("="):
        parts = _NAME_AND_AXIS.fullmatch(name[:-1])
        name, axis = parts.groups() if parts else name[:-1].strip().rpartition(" ")[::2]
        axes.insert(0, axis.strip())
    name = name.rstrip(_SEPARATORS)
    if len(cells) == 1:
        return Series(list(cells), name)
    with suppress(CellError):
        if any(words):
            numbers = np.array(list(cells.values()), np.float64)
        else:  # a spreadsheet writes a header that is a number as it writes the others
            numbers = read_numbers({0: [each for [each] in cells.values()]}, table.notation)[0]
            numbers = numbers[:, None]
        if np.isfinite(numbers).all() and (varies := np.ptp(numbers, axis=0) > 0).any():
            named = tuple(axes[k] for k in np.flatnonzero(varies)) if is_assigned else ()
            return Series(list(cells), name, named, numbers[:, varies])
    return Series(list(cells), name)
