"""Measurements, from tables. Columns that are named after inputs give each row's setting.

A table either lists its values under `output` and `value`, or has a column for each output. A field
has a row for each point, or a column for each. Rows with the same setting are one experiment, until
a value comes again: that begins a repeat.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpserve.errors import InvalidError, TooLargeError
from gpserve.formats.tables import wide
from gpserve.formats.tables.names import Matcher, match_columns, noise_column
from gpserve.formats.tables.numbers import Notation
from gpserve.formats.tables.reader import Files
from gpserve.formats.tables.records import headers_of, left_out, levels_of, points_in, units_of
from gpserve.formats.tables.table import Table
from gpserve.schemas.inferences import MOST_MEASUREMENTS, MOST_VALUES, Measurement, ReadMeasurements
from gpserve.schemas.points import write_points
from gpserve.schemas.rows import Matrix, quoted
from gpserve.schemas.surrogates import Definition, Input, Output
from gpserve.settings import Settings
from gpserve_engine.arrays import Indices

_OUTPUT, _VALUE, _VARIANCE = "output", "value", "variance"
_STD = ("std", "y_std", "sigma", "sd")
_SUFFIXES = ("_std", " std")
_AMOUNT = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?) ?(%?)")
_POINT_NUMBER = re.compile(r"[ _]?(\d+|\[\d+\])$")


@dataclass(frozen=True)
class Statements:
    """What the user adds to the tables."""

    known: Sequence[str] = ()  # INPUT=VALUE
    std: Sequence[str] = ()  # a number, a percentage or a column; for one output, after OUTPUT=
    variance: Sequence[str] = ()
    measured: Sequence[str] = ()  # OUTPUT=VALUE, or several values with commas between


def read_measurements(
    files: Files, definition: Definition, stated: Statements, settings: Settings
) -> ReadMeasurements:
    """Each file has experiments of its own."""
    axes = [axis for each in definition.outputs for axis in each.coordinates or ()]
    sought = [*headers_of([*definition.inputs, *definition.outputs]), *axes, _OUTPUT, _VALUE]
    found = ReadMeasurements(measurements=[], ignored_columns=[], notes=[])

    def add(table: Table) -> None:
        reading = _Reading(_with_settings(table, stated, definition), definition, stated)
        found.measurements.extend(reading.measurements())
        unused = left_out(reading.table, reading.used)
        found.ignored_columns.extend(unused["ignored_columns"])
        found.notes.extend(unused["notes"])

    for name, content in files.contents.items():
        alone = replace(files, contents={name: content}, over=())
        with files.blaming(name):
            add(alone.read(settings, sought, levels=levels_of(definition.inputs), fields={}))
    if stated.measured:
        pairs = map(_assignment, stated.measured)
        rows = [(name, each.strip()) for name, values in pairs for each in values.split(",")]
        lines = tuple(range(1, len(rows) + 1))
        add(Table((_OUTPUT, _VALUE), tuple(zip(*rows, strict=True)), lines, Notation(".")))
    return found


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise InvalidError(f"Write {text[:200]!r} as NAME=VALUE.")
    return name.strip(), value.strip()


def _with_settings(table: Table, stated: Statements, definition: Definition) -> Table:
    """With a column for each input that is stated."""
    table.require_header()
    for name, value in map(_assignment, stated.known):
        if name not in definition.input_names:
            names = quoted(definition.input_names)
            raise InvalidError(f"There is no input named {name[:200]!r}. The inputs are {names}.")
        is_plain = _AMOUNT.fullmatch(value.lstrip("+-")) and not value.endswith("%")
        is_choice = definition.inputs[definition.input_names.index(name)].levels
        cells = [float(value) if is_plain and not is_choice else value] * len(table)
        table = replace(table, names=(*table.names, name), columns=(*table.columns, cells))
    return table


@dataclass
class _Reading:
    table: Table
    definition: Definition
    stated: Statements
    used: set[int] = field(default_factory=set)

    def measurements(self) -> list[Measurement]:
        table, definition = self.table, self.definition
        variables: list[Input | Output] = [*definition.inputs, *definition.outputs]
        named = match_columns(table.names, (), definition.names, units_of(variables))
        for each in (each for each in variables if each.name in named):
            table.require_unit(named[each.name], each.name, each.unit)
        self.used.update(named.values())
        inputs = [each for each in definition.inputs if each.name in named]
        x = points_in(table, inputs, [named[each.name] for each in inputs])[0]
        cells = write_points(x, definition.with_inputs(named))

        experiments: dict[tuple[Any, ...], dict[str, Matrix]] = {}
        repeats: Counter[tuple[Any, ...]] = Counter()
        room = 0
        for output, rows, places, y, y_std in self._values(named, x):
            for row, place, *pair in zip(rows, places, y.tolist(), y_std.tolist(), strict=True):
                setting = tuple(cells[row])
                repeats[slot := (setting, output.name, place)] += 1
                own = experiments.setdefault((setting, repeats[slot]), {})
                if output.name not in own:
                    own[output.name] = np.full((2, output.width), np.nan)
                    room += output.width
                if room > MOST_VALUES or len(experiments) > MOST_MEASUREMENTS:
                    raise TooLargeError(
                        f"An inference takes at most {MOST_MEASUREMENTS:,} experiments and "
                        f"{MOST_VALUES:,} values, and the table holds more. Average the repeats."
                    )
                own[output.name][:, place] = pair
        names = [each.name for each in inputs]
        found = [
            self._measurement(dict(zip(names, setting, strict=True)), values)
            for (setting, _), values in experiments.items()
        ]
        if not any(each.y for each in found):
            raise InvalidError(
                "The table holds no measured value. Give it the columns `output` and `value`, or "
                f"columns that are named after outputs: {quoted(definition.output_names)}."
            )
        return [each for each in found if each.y]

    def _measurement(self, x: dict[str, Any], values: dict[str, Matrix]) -> Measurement:
        y, y_std = (
            {
                name: cells if name in self.definition.field_names else cells[0]
                for name, pair in values.items()
                if not np.isnan(pair[: part + 1]).all(axis=1).any()
                for cells in [np.where(np.isnan(pair[part]), np.array(None), pair[part]).tolist()]
            }
            for part in range(2)
        )
        return Measurement(x=x, y=y, y_std=y_std)

    def _values(
        self, named: dict[str, int], x: Matrix
    ) -> Iterator[tuple[Output, Indices, Indices, Matrix, Matrix]]:
        """Each output's rows, places among its points, values and stds."""
        table, every = self.table, np.arange(len(self.table))
        if len(listing := self._columns(_OUTPUT, _VALUE)) == 2:
            owners, values = self._owners(listing[0]), self._numbers(listing[1])
            for k in np.unique(owners):
                output, rows = self.definition.outputs[k], every[owners == k]
                table.require_unit(listing[1], output.name, output.unit)
                y, places = values[rows], self._places(output, rows)
                yield output, rows, places, y, self._std(output, rows, y, is_alone=True)
            return
        columns = {
            each.name: found
            for each in self.definition.outputs
            if (found := [named[each.name]] if each.name in named else self._wide(each, each.name))
        }
        has_points = any(name in named for name in self.definition.field_names)
        for name, own in columns.items():
            output, y = self.definition.output(name), self._numbers(*own)
            rows = np.repeat(every, len(own))
            places = np.tile(np.arange(len(own)), len(table))
            if has_points and not output.is_field:  # it may be copied down beside each point
                y[1:][(y[1:] == y[:-1]) & (x[1:] == x[:-1]).all(axis=1)] = np.nan
            if len(own) < output.width:
                places = self._places(output, rows)
            y_std = self._std(output, rows, y, is_alone=len(columns) == 1)
            kept = ~np.isnan(y) if has_points and not output.is_field else slice(None)
            yield output, rows[kept], places[kept], y[kept], y_std[kept]

    def _owners(self, column: int) -> Indices:
        """The output of each row. A field's name may have its point's number after it."""
        names = self.definition.output_names
        find, owners = Matcher(names), []
        for row, text in enumerate(self.table.text(column)):
            if (k := find(text)) is None:
                k = find(_POINT_NUMBER.sub("", text[:300]))
                if k is None or not self.definition.outputs[k].is_field:
                    raise self.table.error(column, row, f"is none of the outputs {quoted(names)}")
            owners.append(k)
        return np.array(owners)

    def _places(self, output: Output, rows: Indices) -> Indices:
        """Which of a field's points each row is at: by its coordinates, or else in order."""
        axes = {axis: each for axis, each in (output.coordinates or {}).items() if np.ptp(each)}
        if axes and len(columns := self._columns(*axes)) == len(axes):
            at = np.column_stack([self._numbers(j)[rows] for j in columns])
            distinct, back = np.unique(at, axis=0, return_inverse=True)
            places = wide.places_among(distinct, np.column_stack(list(axes.values())))[back]
            for row in rows[places < 0][:1]:
                cause = f"is at no point of {output.name!r}, and nothing is interpolated"
                raise self.table.error(columns[0], row, cause)
            return places
        if len(rows) % output.width:
            remedy = f"add the columns {quoted(list(axes))}" if axes else "leave gaps empty"
            raise InvalidError(
                f"The field {output.name!r} has {output.width:,} points, but the table gives "
                f"{len(rows):,}. Give them all, in order, or {remedy}."
            )
        return np.arange(len(rows)) % output.width

    def _std(self, output: Output, rows: Indices, y: Matrix, *, is_alone: bool) -> Matrix:
        """All that is stated for the output, in quadrature; or else what its columns give."""

        def amount(source: str | int, power: int) -> Matrix:
            """From a text or a column, of stds if the power is 2 and of variances if it is 1."""
            if isinstance(source, str) and (typed := _AMOUNT.fullmatch(source)):
                values, unit = np.full(len(y), float(typed[1])), typed[2]
            else:
                column = self.table.find([source])[source] if isinstance(source, str) else source
                values, unit = self._noise(column)[rows], self.table.unit(column)
                self.used.add(column)
                if unit == output.unit:  # which may itself be %
                    unit = ""
                elif unit != "%" and power == 2:
                    self.table.require_unit(column, output.name, output.unit)
            return np.asarray((values * np.abs(y) / 100 if unit == "%" else values) ** (power / 2))

        if parts := [
            amount(text, power)
            for power, texts in ((2, self.stated.std), (1, self.stated.variance))
            for name, text in map(self._addressed, texts)
            if name in (None, output.name)
        ]:
            return np.asarray(np.hypot.reduce(parts))
        if own := self._columns(noise_column(output.name), *(output.name + k for k in _SUFFIXES)):
            return amount(own[0], 2)
        if own := self._wide(output, noise_column(output.name)):
            return self._noise(*own)
        for power, names in ((2, _STD), (1, [_VARIANCE])):
            if (shared := self._columns(*names)) and (len(shared) > 1 or not is_alone):
                raise InvalidError(
                    f"Whose noise is in the column {self.table.title(shared[0])!r}? Name it "
                    f"{noise_column(output.name)}, or give the option `std` as OUTPUT=COLUMN."
                )
            if shared:
                return amount(shared[0], power)
        return np.full(len(y), np.nan)

    def _addressed(self, text: str) -> tuple[str | None, str]:
        name, rest = _assignment(text) if "=" in text else (None, text.strip())
        return name and self.definition.output(name).name, rest

    def _columns(self, *names: str) -> list[int]:
        """Of those names that the table has, unless they are the surrogate's own."""
        free = [name for name in names if name not in self.definition.names]
        self.used.update(found := list(self.table.find([], free).values()))
        return found

    def _wide(self, output: Output, name: str) -> list[int]:
        renamed = output.model_copy(update={"name": name})
        found = wide.find_named(self.table, renamed, "", self.used) if output.is_field else []
        self.used.update(found)
        return found

    def _numbers(self, *columns: int) -> Matrix:
        """Row by row, with NaN in the gaps."""
        return self.table.numbers([], columns, summaries=False).ravel()

    def _noise(self, *columns: int) -> Matrix:
        for k in np.flatnonzero((values := self._numbers(*columns)) < 0)[:1]:
            row, j = divmod(k, len(columns))
            raise self.table.error(columns[j], row, "is negative, which a noise cannot be")
        return values
