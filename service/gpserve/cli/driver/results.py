"""A run's outputs, from the last line that it printed or from a file that it wrote."""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gpserve.cli.files import UNLIMITED
from gpserve.errors import InvalidError, ServiceError
from gpserve.formats import zipped
from gpserve.formats.tables import records, wide
from gpserve.formats.tables.gradients import gradient_column
from gpserve.formats.tables.names import Matcher, match_columns
from gpserve.formats.tables.numbers import Mark, Notation, is_gap, readings
from gpserve.formats.tables.parsing import read_table
from gpserve.formats.tables.text import read_lines
from gpserve.schemas.rows import Matrix, quoted
from gpserve.schemas.surrogates import Definition
from gpserve.schemas.wording import counted

Named = Mapping[str, Sequence[float]]

_TAIL_BYTES, _BYTES_A_VALUE = 100_000, 40  # a log may be of gigabytes
_SEPARATORS = re.compile(r"(?:np\.float\d+\(|array\(|[\s,;|()\[\]{}])+")
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_COMMENTS = re.compile(r"^[ \t]*[#!%].*", re.MULTILINE)


class NoResultError(InvalidError):
    """There is nothing that could be a result, as when a solver gives up and exits with 0."""


class Results:
    """Reads all values in turn: the outputs, and then any gradients, output by output."""

    def __init__(
        self, definition: Definition, *, gradients: bool, decimal: Mark | None = None
    ) -> None:
        self._definition, self._notation = definition, Notation(decimal)
        self._slopes = {
            gradient_column(output.name, by.name): (k, j)
            for k, output in enumerate(definition.outputs)
            for j, by in enumerate(definition.inputs)
            if gradients and not output.is_field and not by.levels
        }
        self._sizes = {each.name: each.width for each in definition.outputs}
        self._sizes |= dict.fromkeys(self._slopes, 1)

    def printed(self, log: Path) -> Matrix:
        if not (lines := tail(log, sum(self._sizes.values()))):
            raise NoResultError("It printed nothing.")
        *earlier, last = lines
        try:
            return self._of_text(last)
        except InvalidError as error:
            message = f"Its last line is {last.strip()!r:.200}. {error}"
            if self._might_be_one(last):
                raise InvalidError(message) from error
            if any(map(self._reads, earlier)):
                raise InvalidError(
                    f"Its last line is {last.strip()!r:.200}, after what may be a result. Print "
                    f"the result last, or as name=value and give --results {log.name}."
                ) from error
            raise NoResultError(message) from error

    def written(self, path: Path) -> Matrix:
        if not path.is_file() or not (content := path.read_bytes()).strip():
            raise NoResultError(f"It wrote no {path.name}.")
        try:
            return self._of_file(content)
        except ServiceError as error:
            raise InvalidError(f"{path.name}: {error}") from error

    def split(self, values: Matrix) -> tuple[Matrix, Matrix | None]:
        """The outputs, and their gradients (outputs, inputs)."""
        y, slopes = np.split(values, [self._definition.width])
        if not self._slopes:
            return y, None
        gradients = np.full((len(self._definition.outputs), len(self._definition.inputs)), np.nan)
        gradients[*np.transpose(list(self._slopes.values()))] = slopes
        failed = [not np.isfinite(y[span]).all() for span in self._definition.columns.values()]
        gradients[np.isinf(gradients) | np.array(failed)[:, None]] = np.nan
        return y, gradients

    def _might_be_one(self, line: str) -> bool:
        words = _SEPARATORS.split(re.sub("[=:]", " ", line).strip())
        return bool(_leading_numbers(line)) or any(
            word.strip("\"'") in self._sizes for word in words
        )

    def _reads(self, line: str) -> bool:
        with suppress(InvalidError):
            return self._of_text(line) is not None
        return False

    def _of_file(self, content: bytes) -> Matrix:
        if content.startswith(zipped.SIGNATURE):
            return self._of_table(content)
        whole = _COLOURS.sub("", "\n".join(read_lines(content)))
        text, names = _COMMENTS.sub("", whole), "|".join(map(re.escape, self._sizes))
        if not re.search(rf"(?<!\w)({names})(?![a-z]|['\"]? *[=:])", whole, re.IGNORECASE):
            return self._of_text(text)
        with suppress(InvalidError):  # what looked like a header may be a title
            return self._of_names(self._assigned(self._with_points(text)))
        return self._of_table(content)

    def _of_text(self, text: str) -> Matrix:
        with suppress(json.JSONDecodeError):
            if isinstance(found := json.loads(text), dict):
                return self._of_names(self._in_json(found))
            return self._in_order(_flat(found))
        text = self._with_points(text)
        if (numbers := _leading_numbers(text)) and len(numbers) == len(_words(text)):
            return self._in_order(numbers)
        return self._of_names(self._assigned(text))

    def _with_points(self, text: str) -> str:
        return re.sub(r"(?<=\d),(?=\d)", ".", text) if self._notation.decimal == "," else text

    def _in_json(self, found: dict[str, Any]) -> Named:
        keys = list(found)
        places = match_columns(keys, [], list(self._sizes))
        return {name: _flat(found[keys[j]]) for name, j in places.items()}

    def _assigned(self, text: str) -> Named:
        """Each `name = values` or `name: values`. The last counts, as after iterations."""
        names = sorted(self._sizes, key=len, reverse=True)  # `max stress` before `stress`
        marks = rf"(?<![\w./-])({'|'.join(map(re.escape, names))})['\"]?[ \t]*[=:]"
        parts, find = re.split(marks, text, flags=re.IGNORECASE), Matcher(names)
        found: dict[str, list[float]] = {}
        qualifiers: dict[str, str] = {}
        for before, written, after in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
            if (place := find(written)) is None:
                continue
            name, word = names[place], "".join(re.findall(r"\b[^\W\d]+ $", before[-50:]))
            if qualifiers.setdefault(name, word + written) != word + written:
                raise InvalidError(f"Both {qualifiers[name]!r} and {word + written!r} could be it.")
            values = after if self._sizes[name] > 1 else after.partition("\n")[0]
            found[name] = _leading_numbers(values)
        return found

    def _of_table(self, content: bytes) -> Matrix:
        """A field is a column, or has a column for each value. A scalar is in the last row."""
        outputs = self._definition.outputs
        table = read_table(content, UNLIMITED, expected=self._sizes, notation=self._notation)
        fields = [each for each in outputs if each.is_field and len(table) == 1]
        single = [each for each in outputs if each not in fields]
        found = table.find(
            [each.name for each in single], list(self._slopes), records.units_of(single)
        )
        columns = {name: [j] for name, j in found.items()}
        columns |= wide.find_declared(table, fields, {}, found.values())[0]
        values = {k: table.numbers([], js, summaries=False).ravel() for k, js in columns.items()}
        for each in (each for each in single if each.size == len(table)):
            for axis, j in table.find([], list(each.coordinates or ())).items():
                declared = np.array((each.coordinates or {})[axis])
                gaps = table.numbers([j], summaries=False).ravel() - declared
                if np.abs(gaps).max() > 1e-3 * np.abs(declared).max():
                    raise InvalidError(f"Its {axis!r} is not that of the field {each.name!r}.")
        return self._of_names(
            {k: list(v if self._sizes[k] > 1 else v[-1:]) for k, v in values.items()}
        )

    def _of_names(self, found: Named) -> Matrix:
        if missing := [name for name in self._sizes if not found.get(name)]:
            raise InvalidError(
                f"It gives no {quoted(missing)}. Give just the numbers, in this order, or each as "
                "name=value, or JSON."
            )
        return np.concatenate([_sized(found[k], size, repr(k)) for k, size in self._sizes.items()])

    def _in_order(self, numbers: Sequence[float]) -> Matrix:
        return _sized(numbers, sum(self._sizes.values()), quoted(list(self._sizes)))


def tail(log: Path, values: int = 0) -> list[str]:
    """The last lines that are not blank, with room for this many values."""
    if not log.exists():  # a script may end with `rm *.log`
        return []
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES - _BYTES_A_VALUE * values))
        text = _COLOURS.sub("", file.read().decode("utf-8-sig", errors="replace"))
    return list(filter(str.strip, text.splitlines()))


def _sized(numbers: Sequence[float], size: int, what: str) -> Matrix:
    """One NaN stands for all."""
    if len(numbers) == 1 and math.isnan(numbers[0]):
        return np.full(size, np.nan)
    if len(numbers) != size:
        raise InvalidError(f"It gives {counted(len(numbers), 'number')} for {what}, not {size:,}.")
    return np.array(numbers, float)


def _flat(value: Any) -> list[float]:
    if isinstance(value, list):
        return [number for each in value for number in _flat(each)]
    if (number := _number(str(value))) is None:
        raise InvalidError(f"{value!r:.100} is not a number.")
    return [number]


def _words(text: str) -> list[str]:
    return list(filter(None, _SEPARATORS.split(text)))


def _leading_numbers(text: str) -> list[float]:
    numbers = []
    for word in _words(text):
        if (number := _number(word)) is None:
            break
        numbers.append(number)
    return numbers


def _number(word: str) -> float | None:
    """NaN for what says that there is no value."""
    if word.strip("-") and (is_gap(word) or re.fullmatch(r"[+-]?inf(inity)?", word, re.I)):
        return math.nan
    return readings(word, ".").get(".")
