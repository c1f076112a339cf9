"""Names and units that a comment gives to coded columns, as Ansys Workbench writes them:

# ,P1 - Web [mm],P2 - Peak stress [MPa]
Name,P1,P2
"""

import re
from collections import Counter
from collections.abc import Sequence, Set

from gpserve.formats.tables.cells import Row
from gpserve.formats.tables.names import loosely

_ENTRY = re.compile(r"(?P<code>P\d+) - (?P<name>.+?)(?: \[(?P<unit>[^\[\]]*)\])?")
_HEAD_ROWS = 200


def applied(rows: Sequence[Row], expected: Set[str]) -> Sequence[Row]:
    """The rows, with the header in the terms that are expected, or else in descriptive ones."""
    legends = {}
    for index, row in enumerate(rows[:_HEAD_ROWS]):
        # It need not be a comment: a spreadsheet that saves the file again may lose the marker.
        if entries := [entry for cell in row.cells if (entry := _ENTRY.fullmatch(str(cell)))]:
            legends[index] = entries
        elif legends:
            by_code = {entry["code"]: entry for each in legends.values() for entry in each}
            if by_code.keys() & set(row.cells):
                above = [each for k, each in enumerate(rows[:index]) if k not in legends]
                return [*above, _described(row, by_code, expected), *rows[index + 1 :]]
    return rows


def _described(header: Row, entries: dict[str, re.Match[str]], expected: Set[str]) -> Row:
    uses = Counter(entry["name"] for entry in entries.values())
    forms: dict[str | float, list[str]] = {}
    for code, entry in entries.items():
        long, unit = f"{code} - {entry['name']}", f" [{entry['unit']}]" if entry["unit"] else ""
        short = entry["name"] if uses[entry["name"]] == 1 else long
        forms[code] = [short, short + unit, long, entry[0], code]
    asked = {
        code: place
        for code, each in forms.items()
        for place, form in reversed(list(enumerate(each)))  # the plainest one wins
        if loosely(form) in expected
    }
    usual = min(asked.values(), default=0)
    return header._replace(
        cells=[forms[c][asked.get(c, usual)] if c in forms else c for c in header.cells],
        units=[entries[str(c)]["unit"] or "" if c in forms else "" for c in header.cells],
    )
