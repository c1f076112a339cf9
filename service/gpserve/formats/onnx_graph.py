"""Write an ONNX graph as one writes NumPy."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper


@dataclass(frozen=True)
class Graph:
    """Where nodes go. Constants always go to the outermost graph, which a subgraph can see."""

    nodes: onnx.GraphProto
    constants: onnx.GraphProto
    _numbers: Iterator[int] = field(default_factory=count)
    _scalars: dict[float, str] = field(default_factory=dict)

    def inner(self, nodes: onnx.GraphProto) -> "Graph":
        return Graph(nodes, self.constants, self._numbers, self._scalars)

    def op(self, kind: str, *operands: "Tensor | ArrayLike", **attributes: Any) -> "Tensor":
        inputs = [each.name if isinstance(each, Tensor) else self._keep(each) for each in operands]
        result = Tensor(self, f"{kind}_{next(self._numbers)}")
        self.nodes.node.append(helper.make_node(kind, inputs, [result.name], **attributes))
        return result

    def input(self, name: str, shape: list[str | int]) -> "Tensor":
        self.nodes.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, shape))
        return Tensor(self, name)

    def output(self, name: str, value: "Tensor", shape: list[str | int]) -> None:
        self.nodes.node.append(helper.make_node("Identity", [value.name], [name]))
        self.nodes.output.append(
            helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, shape)
        )

    def _keep(self, value: ArrayLike) -> str:
        """A Python number becomes a double; a list of whole numbers, such as axes, int64."""
        if isinstance(value, int | float):
            if value not in self._scalars:
                self._scalars[value] = self._keep(np.array(value, np.float64))
            return self._scalars[value]
        name = f"constant_{next(self._numbers)}"
        array = np.array(value, np.int64) if isinstance(value, list) else np.asarray(value)
        self.constants.initializer.append(numpy_helper.from_array(array, name))
        return name


@dataclass(frozen=True)
class Tensor:
    graph: Graph
    name: str

    __array_ufunc__ = None  # so that array - tensor comes here, and not to NumPy

    def op(self, kind: str, *others: "Tensor | ArrayLike", **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: "Tensor | ArrayLike") -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: "Tensor | ArrayLike") -> "Tensor":
        return self.op("Sub", other)

    def __rsub__(self, other: ArrayLike) -> "Tensor":
        return self.graph.op("Sub", other, self)

    def __rtruediv__(self, other: ArrayLike) -> "Tensor":
        return self.graph.op("Div", other, self)

    def __mul__(self, other: "Tensor | ArrayLike") -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: "Tensor | ArrayLike") -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: "Tensor | ArrayLike") -> "Tensor":
        return self.op("MatMul", other)

    def square(self) -> "Tensor":
        return self * self

    def sqrt(self) -> "Tensor":
        return self.op("Sqrt")

    def exp(self) -> "Tensor":
        return self.op("Exp")

    def log(self) -> "Tensor":
        return self.op("Log")

    def abs(self) -> "Tensor":
        return self.op("Abs")

    def at_least(self, lower: "Tensor | ArrayLike") -> "Tensor":
        return self.op("Max", lower)

    def at_most(self, upper: "Tensor | ArrayLike") -> "Tensor":
        return self.op("Min", upper)

    def clip(self, lower: ArrayLike, upper: ArrayLike) -> "Tensor":
        return self.at_least(lower).at_most(upper)

    def sum(self, axis: int, *, keep: bool = True) -> "Tensor":
        return self.op("ReduceSum", [axis], keepdims=int(keep))

    def slice(self, axis: int, stop: "Tensor | list[int]") -> "Tensor":
        return self.op("Slice", [0], stop, [axis])


def add_up(terms: list[Tensor]) -> Tensor:
    return sum(terms[1:], start=terms[0])


def side_by_side(columns: list[Tensor]) -> Tensor:
    return columns[0].op("Concat", *columns[1:], axis=1)
