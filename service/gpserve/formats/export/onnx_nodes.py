"""The predictor's operations as ONNX nodes, for m points: (rows, columns) is (rows, m, columns)."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, TensorProto, helper, numpy_helper
from scipy.linalg import solve_triangular

from gpserve.formats.export.graph import Array
from gpserve_engine.arrays import Floats, Indices

Operand = str | list[int] | NDArray[Any]  # a tensor's name, whole numbers, or any other constant

_PANEL = 256  # columns of a triangular matrix that are stored together
_RENAMED = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
}


@dataclass(frozen=True)
class Nodes:
    """Where nodes go. Constants always go to the outermost graph, which a subgraph can see."""

    graph: GraphProto
    outermost: GraphProto
    _numbers: Iterator[int] = field(default_factory=count)
    _small: dict[object, str] = field(default_factory=dict)

    def inner(self, graph: GraphProto) -> "Nodes":
        return replace(self, graph=graph)

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        return self.several(kind, 1, *operands, **attributes)[0]

    def several(self, kind: str, outputs: int, *operands: Operand, **attributes: Any) -> list[str]:
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        names = [f"{kind}_{next(self._numbers)}" for _ in range(outputs)]
        # Some versions of ONNX Runtime fail on nodes that have no name.
        self.graph.node.append(helper.make_node(kind, inputs, names, names[0], **attributes))
        return names

    def constant(self, value: list[int] | NDArray[Any]) -> str:
        array = np.array(value, np.int64) if isinstance(value, list) else value
        fresh = f"constant_{next(self._numbers)}"
        key = (array.dtype, array.shape, array.tobytes()) if array.size < _PANEL else fresh
        if (name := self._small.setdefault(key, fresh)) == fresh:
            self.outermost.initializer.append(numpy_helper.from_array(array, name))
        return name

    def input(self, name: str, shape: list[str | int]) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.DOUBLE, shape))
        return name

    def output(self, name: str, value: str, shape: list[str | int]) -> None:
        self.graph.node.append(helper.make_node("Identity", [value], [name], name))
        self.graph.output.append(helper.make_tensor_value_info(name, TensorProto.DOUBLE, shape))


def translate(arrays: list[Array], x: str, nodes: Nodes) -> dict[Array, str]:
    """The name of the tensor of each array that is not constant."""
    names: dict[Array, str] = {}
    for array in arrays:
        if array.op != "constant":
            operands = [names.get(each) or each.data[:, None] for each in array.operands]
            names[array] = x if array.op == "input" else _translated(array, operands, nodes)
    return names


def _translated(array: Array, operands: list[Any], nodes: Nodes) -> str:
    op, first, last = nodes.op, operands[0], operands[-1]
    rows = array.operands[0].shape[0]
    match array.op:
        case "sum":
            return op("ReduceSum", first, [2 * array.data])
        case "max":
            return op("ReduceMax", first, axes=[2 * array.data])
        case "prod":  # ReduceProd is slow, and older runtimes lack it in double precision
            factors = array.operands[0].shape[array.data]
            parts = nodes.several("Split", factors, first, axis=2 * array.data)
            return reduce(partial(op, "Mul"), parts)
        case "transpose":
            return op("Transpose", first, perm=[2, 1, 0])
        case "matmul":
            return op("MatMul", first, array.data if len(array.data) > 1 else array.data[0])
        case "solve":
            panels = [
                op("MatMul", op("Slice", first, [0], [len(each)], [2]), each)
                for each in _inverse_panels(array.data)
            ]
            return op("Concat", *panels, axis=2)
        case "take":
            return _taken(first, array.operands[0], array.data, nodes)
        case "at":
            columns = op("Expand", op("Cast", last, to=TensorProto.INT64), [rows, 1, 1])
            return op("GatherElements", first, columns, axis=2)
        case "join":
            return op("Concat", *operands, axis=2)
        case "where" if not isinstance(first, str):
            return op("Where", first != 0, *operands[1:])
        # ONNX Runtime drops a term that is 0 in single precision, and a factor that is 1.
        case "add" | "subtract" if _is_nearly(last, 0):
            return op("Sum", first, last if array.op == "add" else -last)
        case "multiply" | "divide" if _is_nearly(last, 1):
            half = op(_RENAMED[array.op], first, last / 2 if array.op == "multiply" else last * 2)
            return op("Add", half, half)
    return op(_RENAMED.get(array.op, array.op.title()), *operands)


def _taken(name: str, source: Array, places: Indices, nodes: Nodes) -> str:
    op = nodes.op
    if source.shape[0] > 1:
        name = op("Reshape", op("Transpose", name, perm=[1, 0, 2]), [1, -1, source.size])
    if len(places) == 1:
        return op("Gather", name, places[0], axis=2)
    # With three axes, older runtimes would fuse this with a product, which they then cannot run.
    rows = op("Transpose", op("Gather", name, places, axis=2), perm=[2, 1, 0, 3])
    return op("Reshape", rows, [len(places), -1, places.shape[1]])


def _is_nearly(operand: str | Floats, value: float) -> bool:
    return not isinstance(operand, str) and bool(
        np.all(abs(operand - value) < 1e-37 + 1e-6 * value)
    )


def _inverse_panels(lower: Floats) -> Iterator[Floats]:
    """L^-T, a few columns at a time, without the zeros below them. ONNX has no solve."""
    for start in range(0, len(lower), _PANEL):
        stop = min(start + _PANEL, len(lower))
        unit = np.eye(stop, stop - start, -start)
        yield solve_triangular(lower[:stop, :stop], unit, lower=True, trans="T")
