"""Results for a program, to a file or to standard output."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import orjson
from pydantic import BaseModel

from gpserve.formats.tables.writer import Column, write_csv


def put_csv(columns: Iterable[Column], target: Path | None) -> None:
    _put(write_csv(columns, os.linesep).encode(), target)


def put_json(content: object, target: Path | None = None) -> None:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    _put(orjson.dumps(content, default=_plain, option=options), target)


def _plain(value: Any) -> Any:
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else value.tolist()


def _put(content: bytes, target: Path | None) -> None:
    """As UTF-8 whatever the terminal's encoding, so that a pipe gets what a file would."""
    if target is None:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    else:
        target.write_bytes(content)
