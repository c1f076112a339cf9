"""Rows from delimited text."""

import csv
import re
from collections.abc import Iterator, Sequence

from bs4.dammit import UnicodeDammit

from gpserve.errors import InvalidError, TooLargeError
from gpserve.formats.tables.cells import MAX_LINES, Cell, Row
from gpserve.formats.tables.numbers import is_number

BLANKS = " "
WIDE_BLANKS = "  "  # aligned columns, whose names may hold single blanks
SEPARATORS = (",", ";", "\t", "|", BLANKS, WIDE_BLANKS)
MAX_LINE_LENGTH = 10_000_000

# A spreadsheet's errors, such as #N/A, are cells and not comments.
_COMMENT = re.compile(r"\s*(?:#+(?![A-Z/0]+[!?]|N/A|NV\b)|%+|!|//) *")
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_WIDE_GAP = re.compile(r"\s{2,}|\t")


def read_lines(content: bytes) -> list[str]:
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise InvalidError(
            "This is not a table that gpserve reads. Save it as xlsx, or as CSV in UTF-8."
        )
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if text.count("\n") > MAX_LINES:
        raise TooLargeError(f"The table is longer than {MAX_LINES:,} lines. Split it.")
    lines = text.split("\n")
    if max(map(len, lines)) > MAX_LINE_LENGTH:
        raise TooLargeError(f"The table has a line of more than {MAX_LINE_LENGTH:,} characters.")
    return lines


def split_rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    index = 0
    while index < len(lines):
        line, number, marker = lines[index], index + 1, ""
        if comment := _COMMENT.match(line):
            line, marker = line[comment.end() :], comment[0].lstrip()
        cells: list[Cell]
        if separator == WIDE_BLANKS:
            cells, used = list(_WIDE_GAP.split(line.strip())), 1
        elif '"' not in line:
            cells, used = list(map(str.strip, _split(line, separator))), 1
        elif marker or separator == BLANKS:  # here a quote never runs on into the next line
            alone = line.replace("\t", " ").strip() if separator == BLANKS else line
            cells, used = _quoted([alone], 0, separator, number)
        else:
            cells, used = _quoted(lines, index, separator, number)
        if line:
            yield Row(number, cells, marker)
        index += used


def _split(line: str, separator: str) -> list[str]:
    """A line with no quotes. In a header, brackets keep a name whole: `Sweep (deg, input)`."""
    if separator == BLANKS:
        return line.split()
    parts = line.split(separator)
    if ("(" in line or "[" in line) and not any(is_number(part.strip()) for part in parts):
        hidden = _BRACKETS.sub(lambda inside: inside[0].replace(separator, "\0"), line)
        return [part.replace("\0", separator) for part in hidden.split(separator)]
    return parts


def _quoted(
    lines: Sequence[str], start: int, separator: str, number: int
) -> tuple[list[Cell], int]:
    """The record that begins at `lines[start]`, and how many lines it takes."""
    rest = (lines[index] + "\n" for index in range(start, len(lines)))
    reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
    unclosed = f"Line {number} opens a quote that is not closed in the same cell."
    try:
        cells = [cell.strip() for cell in next(reader)]
    except csv.Error as error:
        raise InvalidError(unclosed) from error
    # A cell may hold a line break, but not what look like whole rows of numbers.
    for swallowed in (line for cell in cells if "\n" in cell for line in cell.split("\n")[1:]):
        if swallowed.count(separator) >= len(cells) - 1 and re.search(r"[0-9]", swallowed):
            raise InvalidError(unclosed)
    return list(cells), reader.line_num
