"""Tables from the user's files."""

import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import ByteSize

from gpserve.formats.tables.names import split_names
from gpserve.formats.tables.numbers import DECIMAL_MARKS
from gpserve.formats.tables.ranges import split_fields
from gpserve.formats.tables.reader import Files
from gpserve.settings import Settings

# The service's limits protect it from others. A user's own file is read whatever its size.
_PLENTY = 2**40
UNLIMITED = Settings.model_construct(
    max_batch_rows=_PLENTY,
    max_batch_values=_PLENTY,
    max_points=_PLENTY,
    max_request_values=_PLENTY,
    max_body_bytes=ByteSize(2**31),
)


def open_tables(
    paths: Sequence[Path],
    names: str | None,
    decimal: str | None,
    sheet: str | None,
    fields: Sequence[str] | None = None,
    over: str | None = None,
    gradients: bool | None = None,
) -> Files:
    contents = {
        str(path): sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        for path in paths
    }
    mark = None if decimal is None else DECIMAL_MARKS[decimal]
    given, axes = (split_names(each) if each else None for each in (names, over))
    return Files(contents, given, mark, sheet, split_fields(fields or ()), axes, gradients)
