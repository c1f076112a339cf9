"""Match the names that are wanted to the names that a table has."""

import csv
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence

from gpserve.errors import InvalidError
from gpserve.schemas.rows import quoted

LABEL, FIDELITY = "label", "fidelity"


def loosely(name: str) -> str:
    """A name without its case, its spacing, or the choice between look-alikes such as two mus."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Matcher:
    """Gives the place of a text among some names: as it stands, or else by a meaning of its own."""

    def __init__(self, names: Sequence[str], meaning: Callable[[str], Hashable] = loosely) -> None:
        self._exact = {name: place for place, name in enumerate(names)}
        self._meaning = meaning
        self._alike: dict[Hashable, int | None] = {}
        for place, key in enumerate(map(meaning, names)):
            self._alike[key] = None if key in self._alike else place

    def __call__(self, text: str) -> int | None:
        return self._exact[text] if text in self._exact else self._alike.get(self._meaning(text))


def noise_column(output: str) -> str:
    # Not "stress_std", which a simulator's own results could well be called.
    return f"y_std[{output}]"


def unused(name: str, taken: Sequence[str]) -> str:
    """The user's names come first; one of ours makes way."""
    alike = set(map(loosely, taken))
    while loosely(name) in alike:
        name += "_"
    return name


def split_names(text: str) -> list[str]:
    """Names with commas between them. One that holds a comma is put in double quotes."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def join_names(names: Sequence[str]) -> str:
    return ",".join('"{}"'.format(name.replace('"', '""')) for name in names)


def with_unit(name: str, unit: str) -> list[str]:
    return [f"{name}{gap}{left}{unit}{right}" for gap in ("", " ") for left, right in ("()", "[]")]


def match_columns(
    headers: Sequence[str],
    required: Sequence[str],
    optional: Sequence[str] = (),
    units: Mapping[str, str] | None = None,
) -> dict[str, int]:
    """The position of each name among the headers.

    Case and spacing do not count unless they are all that tells two names apart. A header may add
    the variable's own unit in brackets.
    """
    alike: dict[str, list[int]] = {}
    for column, header in enumerate(headers):
        alike.setdefault(loosely(header), []).append(column)
    rivals = Counter(map(loosely, set(required)))
    found: dict[str, int] = {}
    for name in dict.fromkeys([*required, *optional]):
        near = alike.get(loosely(name), [])
        columns = [j for j in near if headers[j] == name]
        columns = columns or [j for j in near if headers[j].strip() == name.strip()]
        if not columns and rivals[loosely(name)] <= 1:
            columns = near
        if not columns and units and name in units:
            forms = with_unit(name, units[name])  # with its case: mPa is not MPa
            columns = [j for j, header in enumerate(headers) if header in forms]
        if not columns:  # a header in a comment keeps its marker on the way through a spreadsheet
            marked = (f"{marker}{name}" for marker in ("%", "% ", "#", "# "))
            columns = [
                headers.index(form) for form in marked if form in headers and form not in required
            ]
        if len(columns) > 1:
            raise InvalidError(
                f"Columns {columns[0] + 1} and {columns[1] + 1} could both be {name[:200]!r}. "
                "Rename or delete one."
            )
        if columns and columns[0] not in found.values():
            found[name] = columns[0]
    if missing := [name for name in required if name not in found]:
        raise InvalidError(
            f"The table has no column for {quoted(missing)}. "
            f"Its columns are {quoted([header[:200] for header in headers if header])}."
        )
    return found
