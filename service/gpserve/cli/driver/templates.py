"""The files that are copied into each run's folder."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpserve.cli.driver.folders import DRIVERS
from gpserve.errors import InvalidError

_WIDE_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class Template:
    source: Path
    target: Path  # within a run's folder
    text: str = ""  # none of a folder or a binary file
    encoding: str = "utf-8"


def read_templates(given: str) -> Iterator[Template]:
    """FILE, FILE=TARGET, or a folder, whose contents go to the same places in a run's folder."""
    source = Path(given)
    if not source.exists() and "=" in given:
        given, target = given.rsplit("=", 1)
        return _read(Path(given), within_a_run(target, "A template's target"))
    name = re.sub(r"(?<=.)\.(template|tmpl|tpl)$", "", source.name)
    return _read(source, Path("" if source.is_dir() else name))


def within_a_run(given: str, what: str) -> Path:
    """Any other path would be shared by the runs."""
    if (path := Path(given)).anchor or ".." in path.parts:
        raise InvalidError(f"{what} must lie in the run's folder, unlike {path}.")
    return path


def _read(source: Path, target: Path) -> Iterator[Template]:
    if not source.is_dir():
        yield Template(source, target, *_decoded(source.read_bytes()))
    elif not (source / DRIVERS).exists():  # a study's own runs, as under `--template .`
        yield Template(source, target)
        for each in sorted(k for k in source.iterdir() if k.is_file() or k.is_dir()):
            yield from _read(each, target / each.name)


def _decoded(content: bytes) -> tuple[str, str]:
    """In an encoding that gives the same bytes back, which Latin-1 does for any."""
    encoding = _WIDE_ENCODINGS.get(content[:2], "utf-8")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        text, encoding = content.decode("latin-1"), "latin-1"
    return "" if "\0" in text else text, encoding
