"""The layouts of particular programs, rewritten as plain delimited text.

Each rewriter leaves other files alone, and keeps every line in its place, for the messages.
"""

import csv
import re
from collections.abc import Iterator
from itertools import islice, takewhile

from gpserve.errors import InvalidError

_HEAD_LINES = 200  # a dialect shows within so many

_NUMBER = r"[+-]?\.?\d[\d.]*(?:[eE][+-]?\d+)?"
_VECTOR = re.compile(rf"\(\s*{_NUMBER}(?:\s+{_NUMBER}){{2,}}\s*\)")
_VARIABLES = re.compile(r"\s*VARIABLES\s*=", re.IGNORECASE)
_QUOTED_NAMES = re.compile(r'\s*(?:"[^"]*"[\s,]*)+')
_TECPLOT_RECORD = re.compile(r"\s*(?:(?:ZONE|\w*AUXDATA)\b|\w+\s*=)", re.IGNORECASE)
_STEP = re.compile(r"Step Information:(.*)\((?:Run|Step): \d+/\d+\)")
_PREFIXED = re.compile(r"([+-]?[\d.]+)(meg|[tgkmu\u00b5\u03bcnpf])", re.IGNORECASE)
_POWERS = {"t": 12, "g": 9, "meg": 6, "k": 3, "m": -3, "n": -9, "p": -12, "f": -15}  # else micro
_REPORT_FOOTER = re.compile(r"\s*(?:Minimum|Maximum|Total|At Node|At Element|Int Pt)\s+[\d.+-]")


def as_plain(lines: list[str]) -> list[str]:
    for rewrite in (_tecplot, _spice, _openfoam, _abaqus, _r_table):
        lines = rewrite(lines)
    return lines


def _tecplot(lines: list[str]) -> list[str]:
    """VARIABLES is the header, on one line or several. TITLE and ZONE describe the numbers."""
    start = next((k for k, line in enumerate(lines[:_HEAD_LINES]) if _VARIABLES.match(line)), None)
    if start is None:
        return lines
    continued = list(takewhile(_QUOTED_NAMES.fullmatch, lines[start + 1 :]))
    listed = " ".join([lines[start].partition("=")[2], *continued])
    names = [name.strip('"') for name in re.findall(r'"[^"]*"|[^\s,;"]+', listed)]
    plain = [""] * start + [" ".join(f'"{name}"' for name in names)] + [""] * len(continued)
    for number, line in enumerate(lines[len(plain) :], len(plain) + 1):
        is_record = _TECPLOT_RECORD.match(line)
        if is_record and re.search(r"=\s*(FE)?BLOCK", line, re.IGNORECASE):
            raise InvalidError(
                f"Line {number} begins a zone that lists one variable after the other. "
                "Write it with DATAPACKING=POINT."
            )
        plain.append("" if is_record else line.replace(",", " "))
    return plain


def _spice(lines: list[str]) -> list[str]:
    """A line such as `Step Information: R=1K (Run: 2/3)` gives the rows below it more columns."""
    if len(lines) < 2 or not (first := _STEP.match(lines[1])):
        return lines

    def settings(step: re.Match[str]) -> dict[str, str]:
        return dict(re.findall(r"(\S+?)=(\S+)", step[1]))

    def rows() -> Iterator[str]:
        values = []
        for line in lines[1:]:
            if step := _STEP.match(line):
                values = list(map(_without_prefix, settings(step).values()))
            yield "" if step or not line.strip() else "\t".join([*values, line])

    return ["\t".join([*settings(first), lines[0]]), *rows()]


def _without_prefix(value: str) -> str:
    """2.2K as 2.2e3. In SPICE case does not count, so M is milli."""
    parts = _PREFIXED.fullmatch(value)
    return f"{parts[1]}e{_POWERS.get(parts[2].lower(), -6)}" if parts else value


def _openfoam(lines: list[str]) -> list[str]:
    """A vector in brackets is its components in turn."""
    rows = [line for line in lines[:_HEAD_LINES] if line.strip() and not line.startswith("#")]
    if not rows or not all(_VECTOR.search(row) and not re.search(r'[,;"]', row) for row in rows):
        return lines
    return [re.sub(r"[()]", " ", line) for line in lines]


def _abaqus(lines: list[str]) -> list[str]:
    """A field report has `@Loc 1` where units would stand, and statistics below its rows."""
    if not any(line.startswith("Field Output Report") for line in lines[:_HEAD_LINES]):
        return lines
    return [f"#{line}" if "@Loc" in line or _REPORT_FOOTER.match(line) else line for line in lines]


def _r_table(lines: list[str]) -> list[str]:
    """`write.table` begins each row with its name, and gives that column no header."""
    rows = list(islice(filter(str.strip, lines[1:]), _HEAD_LINES))
    if not rows or not (first := re.match(r'"[^"]*"([ \t,;])|1([ \t])', rows[0])):
        return lines
    separator = first[1] or first[2]
    try:
        header, *cells = csv.reader([lines[0], *rows], delimiter=separator, skipinitialspace=True)
    except csv.Error:
        return lines
    if first[1]:
        are_names = lines[0].startswith('"') and all(row.startswith('"') for row in rows)
    else:  # with quote=FALSE, only 1, 2, 3 can be told from a column whose name is missing
        are_names = len(cells) > 2 and all(row[0] == str(k) for k, row in enumerate(cells, 1))
    if are_names and all(len(row) == len(header) + 1 and row[-1] for row in cells):
        return [f'"row.names"{separator}{lines[0]}', *lines[1:]]
    return lines
