"""The predictor's operations as C loops.

An array is computed inside the loop that uses it, an element at a time, unless several loops need
it. Only those arrays take memory, in one workspace `w`, where later ones replace them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpserve.formats.export.graph import Array, needed_for

# In each, `$` stands for the file's prefix.
_ELEMENTWISE = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "less": "{} < {}",
    "maximum": "{0} > {1} ? {0} : {1}",
    "minimum": "{0} < {1} ? {0} : {1}",
    "where": "{} != 0 ? {} : {}",
    "sign": "({0} > 0) - ({0} < 0)",
    "power": "pow({}, {})",
    "abs": "fabs({})",
    "copy": "{}",
    **{name: name + "({})" for name in ("sqrt", "exp", "log", "sin", "floor")},
}
_REDUCTIONS = {"sum": ("0", "add"), "prod": ("1", "multiply"), "max": ("-HUGE_VAL", "maximum")}
_GIVEN = ("input", "constant")
_PART = 32  # loops


@dataclass
class Tables:
    """The constant arrays of a file, each once."""

    values: list[NDArray[Any]] = field(default_factory=list)
    _numbers: dict[tuple[object, bytes], int] = field(default_factory=dict)

    def name(self, values: NDArray[Any]) -> str:
        key = (values.dtype, values.tobytes())
        if (number := self._numbers.setdefault(key, len(self.values))) == len(self.values):
            self.values.append(np.frombuffer(key[1], values.dtype))
        return f"$_table{number}"


class Program:
    """The statements that fill `mean`, and `std` unless it is null."""

    def __init__(self, mean: Array, std: Array, tables: Tables) -> None:
        mean, std = (Array("copy", each.shape, (each,)) for each in (mean, std))
        arrays = needed_for([mean, std])
        self._tables, self._for_mean = tables, set(needed_for([mean]))
        self._names = {each: f"t{k}" for k, each in enumerate(arrays)}
        self._loops = _loops(arrays)
        self._memory = {each: ("x", 0) for each in arrays if each.op == "input"}
        self._memory |= {mean: ("mean", 0), std: ("std", 0)}
        self.work = self._allocate()

    def parts(self) -> Iterator[list[str]]:
        """Its lines, a few loops at a time: a compiler is slow on one long function."""
        loops = list(self._loops.items())
        for start in range(0, len(loops), _PART):
            lines = []
            for result, members in loops[start : start + _PART]:
                opening = "{" if result in self._for_mean else "if (std) {"
                lines += [opening, *indented(self._loop(result, members)), "}"]
            yield lines

    def _allocate(self) -> int:
        """Give each result the first gap that is free for as long as it is needed."""
        last_use = {
            operand: result.serial
            for result, members in self._loops.items()
            for each in members
            for operand in each.operands
        }
        size, taken = 0, list[tuple[int, int, int]]()
        for result in (each for each in self._loops if each not in self._memory):
            start, taken = 0, sorted(each for each in taken if each[2] >= result.serial)
            for begins, ends, _ in taken:
                if begins < start + result.size:
                    start = ends
            taken.append((start, start + result.size, last_use[result]))
            self._memory[result], size = ("w", start), max(size, start + result.size)
        return size

    def _loop(self, result: Array, members: list[Array]) -> list[str]:
        if result.op == "solve":
            table = self._tables.name(result.data[np.tri(result.size, dtype=bool)])
            right, left = self._at(result.operands[0]), self._at(result)
            return [f"$_solve({table}, &{right}, &{left}, {result.size});"]
        if result.op == "join":
            lines, start = list[str](), 0
            for each in result.operands:
                j = "j" if each.size > 1 else "0"
                copy = f"{self._at(result, str(start), j)} = {self._element(each)};"
                lines, start = lines + _for("j", each.size, [copy]), start + each.size
            return lines
        (rows, columns), target = _extent(result), self._element(result)
        body = [f"const double {self._names[k]} = {self._value(k)};" for k in members[:-1]]
        if result.op not in _REDUCTIONS:
            body.append(f"{target} = {self._value(result)};")
            return _for("i", rows, _for("j", columns, body))
        first, step = _REDUCTIONS[result.op]
        body.append(f"s = {_ELEMENTWISE[step].format('s', self._element(result.operands[0]))};")
        outer, inner = [("i", rows), ("j", columns)][:: 1 if result.data else -1]
        return _for(*outer, [f"double s = {first};", *_for(*inner, body), f"{target} = s;"])

    def _value(self, array: Array) -> str:
        """How its element (i, j) is computed."""
        source = array.operands[0]
        rows, columns = source.shape
        match array.op:
            case "transpose":
                return self._at(source, *_place("j", rows, columns, "i"))
            case "take":
                place = _sum(*_place("i", *array.shape, "j"))
                return self._at(source, f"{self._tables.name(array.data)}[{place}]")
            case "at":
                column = f"(int){self._element(array.operands[1])}"
                return self._at(source, _step("i", rows, columns), column)
            case "matmul":
                matrices, _, count = array.data.shape
                start = _sum(_step("i", matrices, count * columns), _step("j", count, columns))
                table = f"{self._tables.name(array.data.mT)}[{start}]"
                return f"$_dot(&{self._at(source, _step('i', rows, columns))}, &{table}, {columns})"
        return _ELEMENTWISE[array.op].format(*map(self._element, array.operands))

    def _element(self, array: Array) -> str:
        """Where its element (i, j) is found, once it is known."""
        if array.op == "constant" and array.size == 1:
            return repr(array.data.item()).replace("inf", "HUGE_VAL").replace("nan", "NAN")
        if array.op == "constant" or array in self._memory:
            return self._at(array, *_place("i", *array.shape, "j"))
        return self._names[array]

    def _at(self, array: Array, *offsets: str) -> str:
        name, start = self._memory.get(array) or (self._tables.name(array.data), 0)
        return f"{name}[{_sum(str(start), *offsets)}]"


def _loops(arrays: list[Array]) -> dict[Array, list[Array]]:
    """Each array that is stored, with those that its loop computes. It is the last of them."""
    loops: dict[Array, list[Array]] = defaultdict(list)
    users: dict[Array, set[Array | None]] = defaultdict(set)  # None where it must be in memory
    for array in reversed([each for each in arrays if each.op not in _GIVEN]):
        user, *others = users[array] or {None}
        # What shrinks its operand is done at once, so that the operand's memory is free sooner.
        shrinks = array.size < array.operands[0].size
        is_local = not (others or shrinks or array.op in ("solve", "join"))
        home = user if is_local and user and _extent(user) == array.shape else array
        loops[home].append(array)
        in_step = array.op in _ELEMENTWISE or array.op in _REDUCTIONS
        for operand in array.operands:
            users[operand].add(home if in_step else None)
    return {result: members[::-1] for result, members in reversed(loops.items())}


def _extent(result: Array) -> tuple[int, int]:
    """The rows and the columns that its loop runs over."""
    return result.operands[0].shape if result.op in _REDUCTIONS else result.shape


def _place(row: str, rows: int, columns: int, column: str) -> tuple[str, str]:
    return _step(row, rows, columns), _step(column, columns, 1)


def _step(index: str, count: int, stride: int) -> str:
    """An axis of length 1 is broadcast."""
    return "0" if count == 1 else index if stride == 1 else f"{stride} * {index}"


def _sum(*terms: str) -> str:
    return " + ".join(each for each in terms if each != "0") or "0"


def _for(index: str, count: int, body: list[str]) -> list[str]:
    if count == 1:
        return body
    return [f"for (int {index} = 0; {index} < {count}; {index}++) {{", *indented(body), "}"]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {each}" for each in lines]
