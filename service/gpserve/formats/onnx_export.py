"""A fitted surrogate as an ONNX graph: `x` (n, inputs) in, `mean` and `std` (n, outputs) out.

A field's values follow each other in its output's place.
"""

import json

import onnx

from gpserve.errors import TooLargeError
from gpserve.fitted import FittedSurrogate, Model
from gpserve.formats.onnx_composites import predict, stored_bytes
from gpserve.formats.onnx_fields import field_bytes, predict_field
from gpserve.formats.onnx_graph import Graph, Tensor, side_by_side
from gpserve.schemas.surrogates import Definition
from gpserve.settings import VERSION, Settings
from gpserve_engine.fitting.report import approximation_of
from gpserve_engine.models.field import Field
from gpserve_engine.models.support import LARGEST_INPUT

# The onnx package's defaults can be newer than a runtime reads.
OPSET, IR_VERSION = 17, 8
LARGEST_FILE = 2**31 - 1  # Protocol Buffers, and so ONNX, end here

_BLOCK_VALUES = 2**19  # in the largest tensor that a block of points gives rise to


def write_onnx(
    fitted: FittedSurrogate, definition: Definition, fit: int, settings: Settings
) -> bytes:
    _check_size(fitted, settings)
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
    _build(Graph(proto.graph, proto.graph), fitted)
    return bytes(proto.SerializeToString())


def file_size(fitted: FittedSurrogate) -> int:
    """A little more than the bytes that `write_onnx` gives. Nearly all are those of the factors."""
    size = 4_000 + 1_500 * (len(fitted.input_names) + len(fitted.models))
    return size + sum(
        field_bytes(each) if isinstance(each, Field) else stored_bytes(each)
        for each in fitted.models.values()
    )


def _check_size(fitted: FittedSurrogate, settings: Settings) -> None:
    remedy = "Export an archive, which `gpserve.load` predicts from, fit fewer rows or outputs"
    for name, model in fitted.models.items():
        if not isinstance(model, Field) and approximation_of(model):
            raise TooLargeError(
                f"The model of {name!r} is approximated, and ONNX takes only exact ones. {remedy}, "
                f'or up to {settings.max_exact_rows:,} rows, fit with "approximation": "none".'
            )
    if (size := file_size(fitted)) > LARGEST_FILE:
        raise TooLargeError(
            f"This model would take {size / 2**30:.1f} GiB, and an ONNX file holds at most 2. "
            f"{remedy}, or call the service."
        )
    settings.enforce("max_onnx_bytes", size, "bytes of ONNX", remedy)


def _build(graph: Graph, fitted: FittedSurrogate) -> None:
    """Points go through in blocks, so that memory does not grow with points times runs."""
    inputs, outputs = len(fitted.input_names), fitted.width
    body = graph.inner(onnx.GraphProto(name="block"))
    block = body.input("block", ["m", inputs]).clip(-LARGEST_INPUT, LARGEST_INPUT)
    each_moments = (
        predict_field(each, block) if isinstance(each, Field) else predict(each, block)
        for each in fitted.models.values()
    )
    means, stds = zip(*each_moments, strict=True)
    body.output("block_results", side_by_side([*means, *stds]), ["m", 2 * outputs])

    x = graph.input("x", ["n", inputs])
    per_point = max(map(_values_per_point, fitted.models.values()))
    largest = min(max(_BLOCK_VALUES // per_point, 8), 1_024)
    count = x.op("Shape", end=1)
    blocks = _divide_up(count, [largest])
    size = _divide_up(count, blocks)
    padded = x.op("Pad", graph.op("Concat", [0, 0], blocks * size - count, [0], axis=0))
    stacked = padded.op("Reshape", blocks.op("Concat", size, [inputs], axis=0))
    scanned = stacked.op("Scan", body=body.nodes, num_scan_inputs=1)
    results = scanned.op("Reshape", [-1, 2 * outputs]).slice(0, count)
    graph.output("mean", results.slice(1, [outputs]), ["n", outputs])
    graph.output("std", results.op("Slice", [outputs], [2 * outputs], [1]), ["n", outputs])


def _values_per_point(model: Model) -> int:
    own = sum(each.x.size for each in (*model.runs.cheaper, model.runs))
    own += sum(each.size for each in model.support.blind_spots)
    return max(own, len(model.centre)) if isinstance(model, Field) else own


def _divide_up(count: Tensor, parts: Tensor | list[int]) -> Tensor:
    return ((count - [1] + parts) / parts).at_least([1])
