"""The surrogate that a table and the flags `--inputs` and `--outputs` stand for."""

import re
from collections.abc import Sequence

from pydantic import ValidationError

from gpserve.cli.files import UNLIMITED
from gpserve.errors import ConflictError, InvalidError
from gpserve.formats.tables import records, roles
from gpserve.formats.tables.names import loosely
from gpserve.formats.tables.reader import Files
from gpserve.formats.tables.table import Table
from gpserve.schemas.rows import Batch, quoted
from gpserve.schemas.surrogates import Definition

# Up to the next comma, or the next two dots, that is not inside quotes.
_ITEM = re.compile(r'(?:"[^"]*"|[^,])+')
_RANGE = re.compile(r'((?:"[^"]*"|[^"])*?)\.\.(.*)')


def read(
    files: Files, name: str, inputs: Sequence[str], outputs: Sequence[str], known: Definition | None
) -> tuple[Definition, Batch, records.LeftOut]:
    """The definition and the runs. If the surrogate is `known`, the table must agree with it."""
    items = [item for flag in (*inputs, *outputs) for item in (flag, *_ITEM.findall(flag))]
    table = files.read(UNLIMITED, [end for item in items for end in (item, *_ends(item))])
    if not outputs:
        columns = quoted([each for each in table.names if each])
        raise InvalidError(f"Say which columns are outputs, with --outputs. There are {columns}.")
    results, given, remarks = _columns(table, outputs), _columns(table, inputs), list[str]()
    if known and not given and set(known.input_names) <= set(table.names):
        given = list(map(table.names.index, known.input_names))
    if not given:
        table.numbers([], results)  # a fault in an output would only confuse the question
        given, remarks = _inputs(table, results)
    definition = _define(name, table, given, results)
    if known and (known.input_names, known.names) != (definition.input_names, definition.names):
        raise ConflictError(
            f"A surrogate named {name!r} exists, with other inputs or outputs. "
            f"Choose another with --name, or run `gpserve delete {name}`."
        )
    runs, left_out = records.runs_in(table, known or definition)
    left_out["notes"] += remarks
    return known or definition, runs, left_out


def _define(name: str, table: Table, inputs: list[int], outputs: list[int]) -> Definition:
    def declared(columns: list[int]) -> list[dict[str, str | None]]:
        return [{"name": table.names[j], "unit": table.unit(j) or None} for j in columns]

    try:
        fields = {"name": name, "inputs": declared(inputs), "outputs": declared(outputs)}
        return Definition.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise InvalidError(f"{first['loc'][0] if first['loc'] else 'columns'}: {cause}.") from error


def _columns(table: Table, flags: Sequence[str]) -> list[int]:
    """The columns that flags such as `a,b` or `a..c` name. A name may itself hold commas."""
    known = set(map(loosely, table.names))
    chosen: list[int] = []
    for flag in flags:
        pieces = _ITEM.findall(flag)
        while pieces:
            sizes = range(len(pieces), 1, -1)
            size = next((n for n in sizes if loosely(",".join(pieces[:n])) in known), 1)
            item, pieces = ",".join(pieces[:size]).strip(), pieces[size:]
            ends = [item] if loosely(item) in known else _ends(item)
            found = [table.find([end])[end] for end in ends if item]
            chosen += range(min(found), max(found) + 1) if found else ()
    return [j for j in chosen if table.names[j]]


def _ends(item: str) -> list[str]:
    """The name, or the two of a range, each without its quotes."""
    ends = found.groups() if (found := _RANGE.fullmatch(item)) else [item]
    return [re.sub(r'^"(.*)"$', r"\1", end.strip()).replace('""', '"') for end in ends]


def _inputs(table: Table, outputs: list[int]) -> tuple[list[int], list[str]]:
    """The inputs that the values suggest, and why the columns among them are none.

    A result that is taken for an input makes the model look better than it is.
    """
    found = {j: each for j, each in roles.propose(table, outputs).items() if j not in outputs}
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
    passed_over = [j for j in span if j in found and j not in inputs and table.is_numeric(j)]
    remarks = [f"{table.names[j]} is not taken as an input. {found[j].reason}" for j in passed_over]
    return inputs, remarks
