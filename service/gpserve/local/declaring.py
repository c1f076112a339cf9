"""The inputs and the outputs that arrays or data frames stand for."""

import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from gpserve.client.resources import Variable, listed
from gpserve.client.rows import as_real, is_blank, named_columns
from gpserve.errors import InvalidError
from gpserve.formats.tables.counters import is_counter, is_named_as_id
from gpserve.formats.tables.gradients import find_gradients
from gpserve.formats.tables.levels import cheapest_first, count_levels
from gpserve.formats.tables.names import FIDELITY, loosely, match_columns, unused
from gpserve.formats.tables.numbers import Notation, is_number
from gpserve.formats.tables.table import Table
from gpserve.schemas.base import require_distinct
from gpserve.schemas.rows import quoted
from gpserve.schemas.wording import counted

# Which variables there are, in order; or by name, what to add to those that the data have.
Variables = Sequence[Variable] | Mapping[str, Mapping[str, Any]]
Declared = dict[str, Any]
Columns = dict[str, Any]


def declare(
    x: Any, y: Any, inputs: Variables | None, outputs: Variables | None, has_fidelities: bool
) -> tuple[list[Declared], list[Declared]]:
    """The inputs and the outputs. What the caller has not said of them, their columns tell."""
    of_x = _named(x, "x", names_of(outputs) if y is None else [])
    of_y = of_x if y is None else _named(y, "y")
    if y is None and (of_x is None or outputs is None):
        raise InvalidError("Give y; or as x a data frame that holds the outputs, and name them.")
    if of_y is None:
        results = _unnamed_outputs(y, outputs, of_x or dict.fromkeys(_series_name(x, ()), x))
    else:
        is_spread = any(
            _is_field(each) and each["name"] not in of_y for each in _chosen(outputs, [])
        )
        if is_spread and y is None and (inputs is None or isinstance(inputs, Mapping)):
            raise InvalidError("List the inputs, to tell their columns from those of the fields.")
        is_listed = y is None or is_spread
        names = [] if is_listed else _variables_among(of_y, of_x or {}, (), has_fidelities)
        results = [_output(*each) for each in _paired(_chosen(outputs, names), of_y)]
    taken = [each["name"] for each in results]
    if of_x is None:
        columns = list(_by_column(x, "x"))
        given = _by_place(inputs, _series_name(x, taken) or _numbered("x", len(columns)), "x")
        return [_input(*each) for each in zip(given, columns, strict=True)], results
    names = _variables_among(of_x, of_x, taken, has_fidelities)
    if inputs is None or isinstance(inputs, Mapping):
        if y is None:
            names = _inputs_among({name: of_x[name] for name in names}, taken, inputs or ())
        else:
            _require_copies(of_x, of_y or {}, taken)
            names = [name for name in names if name not in taken]
    return [_input(*each) for each in _paired(_chosen(inputs, names), of_x)], results


def names_of(given: Variables | None) -> list[str]:
    return [each["name"] for each in _chosen(given, [])]


def find_fidelities(x: Any, given: Any) -> list[str] | None:
    """Cheapest first, from each run's fidelity or from a frame's column of words of that name."""
    columns = named_columns(x, "x") or {}
    column = next((cells for name, cells in columns.items() if loosely(name) == FIDELITY), ())
    counts = _count_levels(column if given is None else given)
    is_numbered = all(map(is_number, counts))
    if len(counts) < 2 or (is_numbered and given is None):
        return None
    order, is_sure = cheapest_first(counts)
    if is_numbered or not is_sure:
        raise InvalidError(
            f"Which of {quoted(order)} is the dearest? List them in fidelities, cheapest first."
        )
    return order


def _named(rows: Any, field: str, wanted: Sequence[str] = ()) -> Columns | None:
    try:
        require_distinct(map(str, getattr(rows, "columns", ())))
    except ValueError as error:
        raise InvalidError(f"Among the columns of {field}, {error}.") from error
    return named_columns(rows, field, wanted)


def _variables_among(
    columns: Columns, of_x: Columns, outputs: Sequence[str], has_fidelities: bool
) -> list[str]:
    """The columns that are neither derivatives nor the runs' fidelity."""
    names = list(columns)
    others = {
        *match_columns(names, (), [FIDELITY] * has_fidelities).values(),
        *find_gradients(names, outputs or names, list(of_x), any_spelling=False),
    }
    return [name for j, name in enumerate(names) if j not in others]


def _inputs_among(columns: Columns, outputs: Sequence[str], declared: Collection[str]) -> list[str]:
    """Of a whole table of runs: the columns that are neither its outputs nor its ids."""
    spent, inputs = match_columns(list(columns), (), outputs).values(), []
    for name in (name for j, name in enumerate(columns) if j not in spent):
        is_id = is_named_as_id(name) and is_counter(name, _texts(columns[name]), first=False)
        if is_id and name not in declared:
            remark = f"{name!r} was left out, as it numbers the runs. To keep it, list the inputs."
            warnings.warn(remark, stacklevel=4)
        else:
            inputs.append(name)
    return inputs


def _require_copies(of_x: Columns, of_y: Columns, outputs: Sequence[str]) -> None:
    """A column of x that is named as an output is left out, so it must be that output."""
    for name in outputs:
        if name in of_x and name in of_y and _texts(of_x[name]) != _texts(of_y[name]):
            raise InvalidError(
                f"x and y both have a column {name!r}, with different values. "
                "If that of x is an input, rename one; if not, leave it out."
            )


def _chosen(given: Variables | None, names: Sequence[str]) -> list[Declared]:
    if given is None or isinstance(given, Mapping):
        added = given or {}
        if not all(isinstance(each, Mapping) for each in added.values()):
            raise InvalidError('Declare a variable as a dict, as in {"load": {"unit": "kN"}}.')
        return [{"name": name, **added.get(name, {})} for name in dict.fromkeys([*names, *added])]
    return list(map(_as_dict, listed(given)))


def _as_dict(variable: Variable) -> Declared:
    if isinstance(variable, BaseModel):
        return variable.model_dump(exclude_unset=True)
    if isinstance(variable, Mapping) and "name" not in variable:
        raise InvalidError(f"The variable {variable!r:.200} needs a name.")
    return dict(variable) if isinstance(variable, Mapping) else {"name": str(variable)}


def _paired(variables: list[Declared], columns: Columns) -> list[tuple[Declared, Any]]:
    """Each with its column. A declared field may have many instead, which are found later."""
    required = [each["name"] for each in variables if not _is_field(each)]
    found, cells = match_columns(list(columns), required), list(columns.values())
    return [
        (each, cells[found[each["name"]]] if each["name"] in found else ()) for each in variables
    ]


def _by_place(given: Variables | None, names: list[str], field: str) -> list[Declared]:
    """The variables of columns that have only default names."""
    is_renamed = isinstance(given, Mapping) and not given.keys() <= set(names)
    variables = _chosen(given, [] if is_renamed else names)
    if len(variables) != len(names):
        named = quoted([each["name"] for each in variables])
        raise InvalidError(f"{field} has {counted(len(names), 'column')}, and the names {named}.")
    return variables


def _numbered(letter: str, count: int) -> list[str]:
    return [f"{letter}{j + 1}" for j in range(count)]


def _series_name(values: Any, taken: Collection[str]) -> list[str]:
    name = getattr(values, "name", None)
    return [name] if isinstance(name, str) and name.strip() and name not in taken else []


def _by_column(rows: Any, field: str) -> NDArray[Any]:
    """(columns, n). A flat list is one column."""
    try:
        array = as_real(rows, field)
    except ValueError as error:
        raise InvalidError(
            f"The rows of {field} must be of one length, unless it holds declared fields."
        ) from error
    if array.ndim not in (1, 2) or not array.size:
        raise InvalidError(f"{field} has the shape {array.shape}. It needs a row for each run.")
    return array.reshape(len(array), -1).T


def _unnamed_outputs(y: Any, given: Variables | None, of_x: Columns) -> list[Declared]:
    variables = _chosen(given, [])
    if any(map(_is_field, variables)):
        return variables
    columns = _by_column(y, "y")
    if len(columns) > 1 and len(variables) == 1 and not isinstance(given, Mapping):
        return [variables[0] | {"size": len(columns)}]
    if len(columns) > 1:
        return _by_place(given, [unused(n, list(of_x)) for n in _numbered("y", len(columns))], "y")
    # A series keeps the name of the column that it was computed from, which is still an input.
    [values] = columns
    inputs = [n for n in _series_name(y, ()) if n in of_x and _texts(of_x[n]) != _texts(y)]
    [found] = _by_place(given, _series_name(y, inputs) or [unused("y", list(of_x))], "y")
    return [_output(found, values)]


def _texts(cells: Any) -> list[str]:
    """As a table holds them, where one gap equals another."""
    return ["" if is_blank(cell) else str(cell) for cell in np.atleast_1d(cells).tolist()]


def _is_field(output: Declared) -> bool:
    return bool(output.get("size") or output.get("coordinates"))


def _output(declared: Declared, cells: Any) -> Declared:
    """A column of arrays is a field."""
    arrays = (each for each in cells if isinstance(each, list | tuple | np.ndarray))
    if _is_field(declared) or (first := next(arrays, None)) is None:
        return declared
    return declared | {"size": int(np.size(first))}


def _input(declared: Declared, cells: Any) -> Declared:
    """Whole numbers stay continuous: a thickness of 2 or 3 mm may well be asked for at 2.5."""
    name, kind = declared["name"], declared.get("type")
    values = as_real(cells, repr(name))
    if declared.get("levels") or declared.get("period") or kind not in (None, "categorical"):
        return declared
    if (categories := getattr(getattr(cells, "dtype", None), "categories", None)) is not None:
        used = set(values.tolist())
        return declared | {"levels": [str(each) for each in categories if each in used]}
    if kind is None and values.dtype.kind in "fiu":
        return declared
    levels = list(_count_levels(values))
    if kind is None and all(map(is_number, levels)):
        return declared
    if kind is None and 2 * len(levels) > len(values):
        word = next(each for each in levels if not is_number(each))
        raise InvalidError(
            f"{name!r} holds text that hardly repeats, such as {word!r:.60}. Mend it or leave it "
            'out; or if it is a choice, declare its "type" as "categorical".'
        )
    return declared | {"levels": levels}


def _count_levels(values: Any) -> Counter[str]:
    """As those of a table's column."""
    return count_levels(Table(("",), (_texts(values),), (), Notation()), 0)
