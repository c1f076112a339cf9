"""The bodies of the UM-Bridge protocol, version 1.0. The names are the protocol's.

MATLAB and R do not tell a number from a list of one, nor an empty list from an empty object. So
each value is taken in any form that its clients give it.
"""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from gpserve.schemas.base import Answer, Number, Request, examples

ErrorType = Literal["ModelNotFound", "UnsupportedFeature", "InvalidInput"]
CALLS = frozenset(
    {"Info", "ModelInfo", "InputSizes", "OutputSizes"}
    | {"Evaluate", "Gradient", "ApplyJacobian", "ApplyHessian"}
)

_AT_ZERO: dict[str, Any] = {"name": "beam", "input": [[0.0, 0.0, 0.0]], "config": {}}


def _unboxed(value: Any) -> Any:
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    return value


def _single(value: Any) -> Any:
    value = _unboxed(value)
    if value in ([], {}, ""):
        return None
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _flat(values: Any) -> list[Any]:
    """From a bare number, or from a matrix of one row or one column."""
    values = _unboxed(values)
    return list(map(_unboxed, values)) if isinstance(values, list) else [values]


_SINGLE = BeforeValidator(_single)
_Values = Annotated[list[float], Field(fail_fast=True), BeforeValidator(_flat)]


class _Lenient(Request):
    """Clients add keys of their own, and send one config to several models."""

    model_config = ConfigDict(extra="ignore")


class Config(_Lenient):
    fit: Annotated[Number | None, _SINGLE] = None
    """By default the pinned fit, else the newest that succeeded."""


class ModelCall(_Lenient):
    model_config = examples({"name": "beam"})

    name: str
    """The surrogate's name."""
    config: Annotated[Config | None, _SINGLE] = None


class EvaluateCall(ModelCall):
    model_config = examples(_AT_ZERO)

    input: list[_Values] = Field(min_length=1, max_length=1)
    """One vector: the inputs in declared order, with the index of a level."""


class DerivativeCall(EvaluateCall):
    inWrt: Annotated[Literal[0], _SINGLE]
    outWrt: Annotated[Literal[0, 1], _SINGLE]
    """0 for the means, 1 for the standard deviations."""


class GradientCall(DerivativeCall):
    model_config = examples(_AT_ZERO | {"inWrt": 0, "outWrt": 0, "sens": [1.0]})

    sens: _Values
    """A weight for each output, or for each value of a field."""


class JacobianCall(DerivativeCall):
    model_config = examples(_AT_ZERO | {"inWrt": 0, "outWrt": 0, "vec": [1.0, 0.0, 0.0]})

    vec: _Values
    """A direction in the inputs."""


class Info(Answer):
    protocolVersion: float
    models: list[str]


class Support(Answer):
    Evaluate: bool = True
    Gradient: bool = True
    ApplyJacobian: bool = True
    ApplyHessian: bool = False


class ModelInfo(Answer):
    support: Support


class InputSizes(Answer):
    inputSizes: list[int]


class OutputSizes(Answer):
    outputSizes: list[int]


class Vectors(Answer):
    output: list[list[float]]
    """The means, then the standard deviations."""


class Vector(Answer):
    output: list[float]


class FaultDetail(Answer):
    type: ErrorType
    message: str


class Fault(Answer):
    error: FaultDetail
