"""The columns that hold derivatives."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from gpserve.formats.tables.names import Matcher

_LONGEST_HEADER = 420  # of two names


def gradient_column(output: str, by: str) -> str:
    return f"d({output})/d({by})"


def find_gradients(
    headers: Sequence[str], outputs: Sequence[str], inputs: Sequence[str], *, any_spelling: bool
) -> dict[int, tuple[int, int]]:
    """By column, the places of its output and its input. Other spellings are dy/dx and dy_dx."""
    find_output, find_input = Matcher(outputs), Matcher(inputs)
    found = {}
    for column, header in enumerate(headers):
        for output, by in _readings(unicodedata.normalize("NFKC", header), any_spelling):
            if (k := find_output(output)) is not None and (j := find_input(by)) is not None:
                found[column] = k, j
    return found


def _readings(header: str, any_spelling: bool) -> Iterator[tuple[str, str]]:
    """Each way to take a header apart, since a name may itself hold `_d`."""
    if header[:1] not in ("d", "D") or len(header) > _LONGEST_HEADER:
        return
    if header[1:2] == "(" and header.endswith(")"):
        for middle in re.finditer(r"\) ?/ ?[dD]\(", header):
            yield header[2 : middle.start()], header[middle.end() : -1]
    for middle in re.finditer(r"[/_] ?[dD]", header) if any_spelling else ():
        yield header[1 : middle.start()].strip("_"), header[middle.end() :].strip("_")
