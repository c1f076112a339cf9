"""The surrogate that a table and the flags of `gpserve fit` stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpserve.cli.files import UNLIMITED
from gpserve.errors import ConflictError, InvalidError
from gpserve.formats.tables import kinds, levels, records, roles, wide
from gpserve.formats.tables.gradients import find_gradients
from gpserve.formats.tables.ranges import listed_columns, mentioned
from gpserve.formats.tables.reader import Files
from gpserve.formats.tables.series import Series
from gpserve.formats.tables.table import Table
from gpserve.schemas.rows import Batch, quoted
from gpserve.schemas.surrogates import Definition
from gpserve.schemas.validating import validated


@dataclass(frozen=True)
class Kinds:
    """What the flags declare beyond names. Inputs are given as `--inputs` gives them."""

    categorical: Sequence[str] = ()
    integer: Sequence[str] = ()
    periods: Mapping[str, float] = field(default_factory=dict)
    coordinates: Mapping[str, list[float]] = field(default_factory=dict)
    fidelities: Sequence[str] = ()
    costs: Sequence[float] = ()


def read(
    files: Files,
    name: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    known: Definition | None,
    declared: Kinds | None = None,
) -> tuple[Definition, Batch, records.LeftOut]:
    """The definition and the runs. If the surrogate is `known`, the table must agree with it."""
    declared = declared or Kinds()
    typed = [*declared.categorical, *declared.integer, *declared.periods]
    axes = records.axes_of(known) if known else {}
    whole = files.read(
        UNLIMITED,
        mentioned([*inputs, *outputs, *typed]),
        levels=records.levels_of(known.inputs if known else ()),
        fields={field: axes.get(field, []) for field in files.fields or ()},
    )
    if not outputs and not files.fields:
        raise InvalidError(
            "Say which columns are outputs, with --outputs. "
            f"There are {quoted([each for each in whole.names if each])}. "
            "For a curve or a map, give --field."
        )
    fields = _fields(whole, files, set(listed_columns(whole, [*inputs, *outputs, *typed])))
    table = wide.collapsed(whole, fields)
    results = [*listed_columns(table, outputs), *map(table.names.index, fields)]
    given, remarks = listed_columns(table, inputs), list[str]()
    if known and not given and set(known.input_names) <= set(table.names):
        given = list(map(table.names.index, known.input_names))
    if not given:
        table.numbers([], results)  # a fault in an output would only confuse the question
        given, remarks = _inputs(table, results, listed_columns(table, typed), declared)
    given += [j for j in listed_columns(table, typed) if j not in given]

    definition = _define(
        name=name,
        inputs=_declared_inputs(table, given, declared),
        outputs=[_output(table, j, fields, files, declared) for j in results],
        fidelities=list(declared.fidelities or _fidelities(table, given + results, known)) or None,
        costs=list(declared.costs) or None,
    )
    definition = with_levels_of(whole, _agreed(known, definition) if known else definition)
    runs, left_out = records.runs_in(whole, definition, files, UNLIMITED)
    left_out["notes"] += remarks + ([] if definition == known else _hints(table, definition, files))
    return definition, runs, left_out


def with_levels_of(table: Table, definition: Definition) -> Definition:
    """The definition, with the levels that are new in a table after those that it has."""
    inputs = [each.model_dump() for each in definition.inputs]
    for each in (each for each in inputs if "levels" in each):
        find, column = levels.level_matcher(each["levels"]), table.find([each["name"]])
        found = levels.count_levels(table, column[each["name"]])
        each["levels"] += [level for level in found if find(level) is None]
    return _define(**definition.model_dump() | {"inputs": inputs})


def _define(**fields: Any) -> Definition:
    return validated(Definition, fields)


def _agreed(known: Definition, asked: Definition) -> Definition:
    """What is stored, which may say more than the flags do, but nothing else."""
    same = (known.input_names, known.names) == (asked.input_names, asked.names) and (
        asked.fidelities in (None, known.fidelities)
        and all(
            new.type in ("continuous", old.type) and new.period in (None, old.period)
            for old, new in zip(known.inputs, asked.inputs, strict=True)
        )
        and all(
            old.size == new.size and (old.coordinates or not new.coordinates)
            for old, new in zip(known.outputs, asked.outputs, strict=True)
        )
    )
    if not same:
        raise ConflictError(
            f"A surrogate named {known.name!r} exists, with other inputs or outputs, or other "
            f"kinds of them. Choose another with --name, or run `gpserve delete {known.name}`."
        )
    return _define(**known.model_dump() | {"costs": asked.costs or known.costs})


def _fields(table: Table, files: Files, taken: set[int]) -> dict[str, Series]:
    found = {}
    for name, listed in (files.fields or {}).items():
        found[name] = wide.find_new(table, name, listed, taken)
        taken |= set(found[name].columns)
    return found


def _declared_inputs(table: Table, columns: list[int], declared: Kinds) -> list[dict[str, Any]]:
    categorical = listed_columns(table, declared.categorical)
    integer = listed_columns(table, declared.integer)
    periods = {j: p for name, p in declared.periods.items() for j in listed_columns(table, [name])}

    def describe(j: int) -> dict[str, Any]:
        found = {"name": table.names[j], "unit": table.unit(j) or None, "period": periods.get(j)}
        # Words that hardly repeat are ids or misspelt numbers, and are refused as such.
        is_choice = not table.is_numeric(j) and 2 * len(set(table.columns[j])) <= len(table)
        if j in categorical or (is_choice and j not in integer and j not in periods):
            return found | {"levels": list(levels.count_levels(table, j))}
        return found | {"type": "integer"} if j in integer else found

    return list(map(describe, columns))


def _output(
    table: Table, j: int, fields: Mapping[str, Series], files: Files, declared: Kinds
) -> dict[str, Any]:
    name = table.names[j]
    found: dict[str, Any] = {"name": name, "unit": table.unit(j) or None}
    if name not in fields:
        return found
    coordinates = dict(declared.coordinates) or wide.coordinates_of(
        fields[name], name, files.over or ()
    )
    return found | {"size": len(fields[name].columns), "coordinates": coordinates}


def _fidelities(table: Table, taken: list[int], known: Definition | None) -> list[str]:
    """Those that a column of words gives. Numbers may as well be an input."""
    if known:
        return known.fidelities or []
    for j in range(len(table.names)):
        if j not in taken and kinds.is_fidelity(table, j) and not table.is_numeric(j):
            order, is_sure = levels.cheapest_first(levels.count_levels(table, j))
            if not is_sure:
                raise InvalidError(
                    f"Which of {quoted(order)} is the dearest? List them with --fidelities, "
                    "cheapest first."
                )
            return order
    return []


def _inputs(
    table: Table, outputs: list[int], typed: list[int], declared: Kinds
) -> tuple[list[int], list[str]]:
    """The inputs that the values suggest, and why the columns among them are none.

    A result that is taken for an input makes the model look better than it is.
    """
    found = {
        j: roles.Proposal("input") if j in typed else each
        for j, each in roles.propose(table, outputs).items()
        if j not in outputs
        and not (kinds.is_fidelity(table, j) and (declared.fidelities or not table.is_numeric(j)))
    }
    if unclear := {table.names[j]: each.reason for j, each in found.items() if each.role is None}:
        name, reason = next(iter(unclear.items()))
        raise InvalidError(
            f"Is {name!r} an input? {reason} Name the inputs with --inputs. The columns of numbers "
            f"are {quoted([table.names[j] for j in found if table.is_numeric(j)])}."
        )
    inputs = [j for j, each in found.items() if each.role == "input"]
    if not inputs:
        raise InvalidError("No column of numbers is left to be an input. Name some with --inputs.")
    # One that is constant so far stays an input, since the file may grow.
    span = range(max(min(outputs), inputs[-1]))
    inputs = sorted(inputs + [j for j in span if found.get(j) == roles.CONSTANT])
    passed_over = [j for j in span if j not in inputs and found.get(j, roles.TEXT) != roles.TEXT]
    remarks = [f"{table.names[j]} is not taken as an input. {found[j].reason}" for j in passed_over]
    return inputs, remarks


def _hints(table: Table, definition: Definition, files: Files) -> list[str]:
    """The flags that the table seems to call for, and that are never assumed."""
    hints = []
    plain = [each.name for each in definition.inputs if each.type == "continuous"]
    if counts := [name for name in plain if kinds.is_count(table.sample(table.names.index(name)))]:
        hints.append(
            f"Only whole numbers are in {quoted(counts)}. If no others can be run, give --integer, "
            "or --categorical if they are codes."
        )
    for each in (each for each in definition.inputs if each.levels):
        uses = levels.count_levels(table, table.names.index(each.name))
        if once := [level for level, count in uses.items() if count == 1]:
            hints.append(f"Only one run has {each.name} {quoted(once)}. Is it misspelt?")
    if not definition.fidelities and any(kinds.is_fidelity(table, j) for j in table.filled):
        hints.append("To tell cheap runs from dear ones by the column fidelity, give --fidelities.")
    names = table.names, definition.output_names, definition.input_names
    slopes = find_gradients(*names, any_spelling=True).keys()
    if files.gradients is None and (
        others := slopes - find_gradients(*names, any_spelling=False).keys()
    ):
        hints.append(f"To fit to derivatives such as {table.names[min(others)]}, give --gradients.")
    return hints
