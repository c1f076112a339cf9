"""A graph of array operations for one point, which is built as one writes NumPy.

Every array is a matrix of known shape: a vector is one row, and a number is (1, 1). Operations that
have the name of a NumPy function work element by element, and broadcast as it does.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpserve_engine.arrays import Floats

Operand: TypeAlias = "Array | ArrayLike"

_SERIALS = count()
# The second operand with which an operation changes nothing.
_NEUTRAL = {
    "add": 0,
    "subtract": 0,
    "multiply": 1,
    "divide": 1,
    "maximum": -np.inf,
    "minimum": np.inf,
}


@dataclass(frozen=True, eq=False, repr=False)
class Array:
    op: str
    shape: tuple[int, int]
    operands: tuple["Array", ...] = ()
    data: Any = None  # a constant's values, or what the method that made it was given
    serial: int = field(default_factory=_SERIALS.__next__)

    __array_ufunc__ = None  # so that NumPy leaves `constant - array` to this class

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __add__(self, other: Operand) -> "Array":
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> "Array":
        return apply("subtract", self, other)

    def __rsub__(self, other: ArrayLike) -> "Array":
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> "Array":
        return apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Array":
        return apply("divide", self, other)

    def __pow__(self, other: Operand) -> "Array":
        return apply("power", self, other)

    def __lt__(self, other: Operand) -> "Array":
        return apply("less", self, other)

    def square(self) -> "Array":
        return self * self

    def sqrt(self) -> "Array":
        return apply("sqrt", self)

    def exp(self) -> "Array":
        return apply("exp", self)

    def log(self) -> "Array":
        return apply("log", self)

    def sin(self) -> "Array":
        return apply("sin", self)

    def abs(self) -> "Array":
        return apply("abs", self)

    def sign(self) -> "Array":
        return apply("sign", self)

    def floor(self) -> "Array":
        return apply("floor", self)

    def at_least(self, lower: Operand) -> "Array":
        return apply("maximum", self, lower)

    def at_most(self, upper: Operand) -> "Array":
        return apply("minimum", self, upper)

    def clip(self, lower: ArrayLike, upper: ArrayLike) -> "Array":
        return self.at_least(lower).at_most(upper)

    def sum(self, axis: int = 1) -> "Array":
        return self._reduced("sum", axis)

    def prod(self, axis: int = 1) -> "Array":
        return self._reduced("prod", axis)

    def max(self, axis: int = 1) -> "Array":
        return self._reduced("max", axis)

    def _reduced(self, op: str, axis: int) -> "Array":
        shape = (self.shape[0], 1) if axis else (1, self.shape[1])
        return self if shape == self.shape else Array(op, shape, (self,), axis)

    @property
    def T(self) -> "Array":
        return self if self.size == 1 else Array("transpose", self.shape[::-1], (self,))

    def __matmul__(self, matrix: Floats) -> "Array":
        """Each row times a matrix (n, k), or times its own of a stack (rows, n, k)."""
        stack = matrix if matrix.ndim == 3 else matrix[None]
        return Array("matmul", (max(self.shape[0], len(stack)), stack.shape[2]), (self,), stack)

    def solve(self, lower: Floats) -> "Array":
        """L^-1 v, for a vector and a lower triangular matrix."""
        return Array("solve", self.shape, (self,), lower)

    def take(self, indices: ArrayLike) -> "Array":
        """The elements at these places, counted row after row, in the shape of `indices`."""
        places: NDArray[np.int64] = np.atleast_2d(np.asarray(indices, np.int64)) % self.size
        if np.array_equal(places, np.arange(self.size).reshape(self.shape)):
            return self
        return Array("take", (len(places), places.shape[1]), (self,), places)

    def at(self, columns: "Array") -> "Array":
        """The columns that a vector of whole numbers names. They must exist."""
        return Array("at", (self.shape[0], columns.size), (self, columns))


Moments = tuple[Array, Array]  # a mean, and a std or a variance


def constant(value: ArrayLike) -> Array:
    values = np.atleast_2d(np.asarray(value, np.float64))
    return Array("constant", (len(values), values.shape[1]), data=values)


def apply(op: str, *operands: Operand) -> Array:
    """An operation on each element, unless NumPy can do it now or it would change nothing."""
    arrays = tuple(each if isinstance(each, Array) else constant(each) for each in operands)
    if all(each.op == "constant" for each in arrays):
        return constant(getattr(np, op)(*(each.data for each in arrays)))
    first, last = arrays[0], arrays[-1]
    rows, columns = np.broadcast_shapes(*(each.shape for each in arrays))
    is_neutral = op in _NEUTRAL and last.op == "constant" and (last.data == _NEUTRAL[op]).all()
    if is_neutral and first.shape == (rows, columns):
        return first
    return Array(op, (rows, columns), arrays)


def where(condition: Operand, chosen: Operand, otherwise: Operand) -> Array:
    return apply("where", condition, chosen, otherwise)


def add_up(terms: Sequence[Array]) -> Array:
    return sum(terms[1:], start=terms[0])


def joined(vectors: Sequence[Array]) -> Array:
    if len(vectors) == 1:
        return vectors[0]
    return Array("join", (1, sum(each.size for each in vectors)), tuple(vectors))


def needed_for(results: Iterable[Array]) -> list[Array]:
    """They and all that they are computed from, in the order of their making."""
    found, waiting = set(), list(results)
    while waiting:
        if (array := waiting.pop()) not in found:
            found.add(array)
            waiting += array.operands
    return sorted(found, key=lambda each: each.serial)
