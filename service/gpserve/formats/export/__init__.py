"""A fitted surrogate as a file that predicts without gpserve.

`predictor.py` describes the prediction once, as a graph of array operations. Each format has a
module `SUFFIX_file.py`, whose `write` gives the file. Those load only when they are needed.
"""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from gpserve.errors import TooLargeError

if TYPE_CHECKING:
    from gpserve.fitted import FittedSurrogate
    from gpserve.schemas.surrogates import Definition
    from gpserve.settings import Limits

LARGEST_FILE = 2**31  # Protocol Buffers, and so ONNX, end here


class Format(NamedTuple):
    label: str
    media_type: str
    summary: str
    limit: str  # the setting that bounds its size
    number_bytes: float  # what one of the model's numbers takes


FORMATS = {
    "onnx": Format(
        "ONNX",
        "application/octet-stream",
        "The whole model for ONNX Runtime. Its input is `x` [n, inputs], and its outputs are "
        "`mean` and `std` [n, outputs], all float64.",
        "max_onnx_bytes",
        8.5,
    ),
    "c": Format(
        "C",
        "text/x-c",
        "The whole model as one C99 file that needs only libm. For one point it has "
        "`void NAME_predict(const double *x, double *mean, double *std)` and `NAME_mean(x, mean)`.",
        "max_source_bytes",
        21,
    ),
    "fmu": Format(
        "FMU",
        "application/zip",
        "The C file as a source FMU of FMI 2.0, for co-simulation and model exchange. "
        "Its variables are the inputs, the outputs and `OUTPUT_std`.",
        "max_source_bytes",
        21,
    ),
}


def export(
    suffix: str, definition: "Definition", fitted: "FittedSurrogate", fit: int, limits: "Limits"
) -> bytes:
    """The file of a fit with this number. One too large is refused before any work, if possible."""
    from gpserve.formats.export.predictor import REMEDY, require_exact

    kind = FORMATS[suffix]
    require_exact(fitted, limits)
    # Most of a large model's memory is its triangular factors, of which a file holds half.
    expected = int(fitted.nbytes / 8 / 2 * kind.number_bytes)
    if expected >= LARGEST_FILE:
        raise TooLargeError(
            f"This model would take {expected / 2**30:.1f} GiB, and an exported file holds at "
            f"most 2. {REMEDY}, or call the service."
        )
    limits.enforce(kind.limit, expected, f"bytes of {kind.label}", REMEDY)
    content: bytes = import_module(f"{__name__}.{suffix}_file").write(definition, fitted, fit)
    limits.enforce(kind.limit, len(content), f"bytes of {kind.label}", REMEDY)
    return content
