"""Rows from the sheets of an xlsx workbook."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import chain, groupby
from typing import Any

import openpyxl

from gpserve.errors import InvalidError, ServiceError, TooLargeError
from gpserve.formats import zipped
from gpserve.formats.tables.cells import Cell, Row, within_limits
from gpserve.schemas.rows import quoted
from gpserve.settings import Settings

_BYTES_PER_ELEMENT = 16  # real sheets have more, and a parser spends far more on each element
_FORMULA = re.compile(rb"</(\w+:)?f>")
# Strict Open XML is the same under other namespaces, and openpyxl knows only the usual ones.
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(spreadsheetml|officeDocument)/")
_TRANSITIONAL = rb"http://schemas.openxmlformats.org/\1/2006/"


def read_sheets(content: bytes, only: str | None, settings: Settings) -> dict[str, list[Row]]:
    """The rows of each visible sheet that has any, or of the one named."""
    parts = zipped.unpack(content, "workbook", settings, "max_body_bytes")
    xml = [part for part in parts.values() if b"xmlns" in part]
    elements = sum(part.count(b"<") - part.count(b"</") for part in xml)
    if elements > settings.max_body_bytes // _BYTES_PER_ELEMENT:
        raise TooLargeError("The workbook has too many cells. Save the table alone, or as CSV.")
    package = io.BytesIO()
    with zipfile.ZipFile(package, "w") as unpacked:  # so that openpyxl has nothing to inflate
        for name, part in parts.items():
            unpacked.writestr(zipfile.ZipInfo(name), _STRICT.sub(_TRANSITIONAL, part))
    has_formulas = any(map(_FORMULA.search, xml))
    try:
        results = _open(package, results=True)
        formulas = _open(package, results=False) if has_formulas else None
        names = [sheet.title for sheet in results.worksheets if sheet.sheet_state == "visible"]
        if only is not None and only not in results.sheetnames:
            raise InvalidError(f"The workbook has no sheet {only[:200]!r}. It has {quoted(names)}.")
        sheets = (_rows(name, results, formulas) for name in (names if only is None else [only]))
        # One count for all, so that many sheets cannot multiply the limits.
        rows = within_limits(chain.from_iterable(sheets), settings)
        return {name: _padded(list(each)) for name, each in groupby(rows, lambda row: row.sheet)}
    except ServiceError:
        raise
    except Exception as error:  # openpyxl passes on whatever a malformed part happens to raise
        raise InvalidError(
            "The file is damaged, or is not an xlsx workbook. Save it again as xlsx or CSV."
        ) from error


def _open(package: io.BytesIO, *, results: bool) -> Any:
    book: Any = openpyxl.load_workbook(package, read_only=True, data_only=results, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some writers state them wrongly, which would cut rows off
    return book


def _rows(name: str, results: Any, formulas: Any) -> Iterator[Row]:
    written = formulas and formulas[name].iter_rows(values_only=True)
    for line, cells in enumerate(results[name].iter_rows(), 1):
        values = [cell.value for cell in cells]
        if written:
            # A formula that was never calculated must not pass for an empty cell: a failed run.
            for column, formula in enumerate(next(written)):
                if values[column] is None and cells[column].data_type == "n":
                    values[column] = formula
        yield Row(line, list(map(_cell, values)), sheet=name)


def _cell(value: Any) -> Cell:
    if type(value) in (int, float):
        return float(value)
    return "" if value is None else str(value).strip()


def _padded(rows: list[Row]) -> list[Row]:
    """A sheet stores no empty cells at the end of a row."""
    width = max(len(row.cells) for row in rows)
    if width * len(rows) > 20_000_000:
        raise TooLargeError("The sheet has cells far to the right of its table. Delete them.")
    return [row._replace(cells=row.cells + [""] * (width - len(row.cells))) for row in rows]
