"""The predictor as an ONNX model: `x` (n, inputs) in, `mean` and `std` (n, outputs) out."""

import json

import onnx

from gpserve.fitted import FittedSurrogate
from gpserve.formats.export.graph import Moments, joined, needed_for
from gpserve.formats.export.onnx_nodes import Nodes, translate
from gpserve.formats.export.predictor import describe
from gpserve.schemas.surrogates import Definition
from gpserve.settings import VERSION
from gpserve_engine.models.field import Field

# The onnx package's defaults can be newer than a runtime reads.
OPSET, IR_VERSION = 17, 8

_BLOCK_VALUES = 2**19  # in the largest tensor that a block of points gives rise to


def write(definition: Definition, fitted: FittedSurrogate, fit: int) -> bytes:
    proto = onnx.ModelProto(
        ir_version=IR_VERSION,
        opset_import=[onnx.OperatorSetIdProto(version=OPSET)],
        producer_name="gpserve",
        producer_version=VERSION,
        model_version=fit,
        doc_string=definition.description or "",
    )
    units = {each.name: each.unit for each in definition.inputs}
    units |= {each.name: each.unit for each in definition.outputs}
    about = {"inputs": fitted.input_names, "outputs": fitted.output_names, "units": units}
    if sizes := {k: each.size for k, each in fitted.models.items() if isinstance(each, Field)}:
        about["sizes"] = sizes
    onnx.helper.set_model_props(proto, {key: json.dumps(value) for key, value in about.items()})
    proto.graph.name = definition.name
    _build(Nodes(proto.graph, proto.graph), len(fitted.input_names), describe(fitted))
    return bytes(proto.SerializeToString())


def _build(nodes: Nodes, inputs: int, outputs: list[Moments]) -> None:
    """Points go through in blocks, so that memory does not grow with points times runs."""
    results = {"mean": joined([each for each, _ in outputs])}
    results["std"] = joined([each for _, each in outputs])
    arrays, width = needed_for(results.values()), results["mean"].size
    body = nodes.inner(onnx.GraphProto(name="block"))
    names = translate(arrays, body.input("block", [1, "m", inputs]), body)
    for name, array in results.items():
        body.output(f"block_{name}", names[array], [1, "m", width])

    op, x = nodes.op, nodes.input("x", ["n", inputs])

    def divide_up(count: str, parts: str | list[int]) -> str:
        return op("Max", op("Div", op("Add", op("Sub", count, [1]), parts), parts), [1])

    per_point = max(each.size for each in arrays if each.op != "constant")
    count = op("Shape", x, end=1)
    blocks = divide_up(count, [min(max(_BLOCK_VALUES // per_point, 8), 1_024)])
    size = divide_up(count, blocks)
    missing = op("Sub", op("Mul", blocks, size), count)
    padded = op("Pad", x, op("Concat", [0, 0], missing, [0], axis=0))
    stacked = op("Reshape", padded, op("Concat", blocks, [1], size, [inputs], axis=0))
    scanned = nodes.several("Scan", 2, stacked, body=body.graph, num_scan_inputs=1)
    for name, each in zip(results, scanned, strict=True):
        nodes.output(name, op("Slice", op("Reshape", each, [-1, width]), [0], count), ["n", width])
