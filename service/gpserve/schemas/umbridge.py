"""The bodies of the UM-Bridge protocol, version 1.0. The names are the protocol's."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from gpserve.schemas.base import Answer, Number, Request, examples

ErrorType = Literal["ModelNotFound", "UnsupportedFeature", "InvalidInput"]

_AT_ZERO: dict[str, Any] = {"name": "beam", "input": [[0.0, 0.0, 0.0]], "config": {}}


class _Lenient(Request):
    """Clients add keys of their own, and send one config to several models."""

    model_config = ConfigDict(extra="ignore")


class Config(_Lenient):
    fit: Number | None = None
    """By default the pinned fit, else the newest that succeeded."""


class ModelCall(_Lenient):
    model_config = examples({"name": "beam"})

    name: str
    """The surrogate's name."""
    config: Config | None = None


class EvaluateCall(ModelCall):
    model_config = examples(_AT_ZERO)

    input: list[Annotated[list[float], Field(fail_fast=True)]] = Field(min_length=1, max_length=1)
    """One vector: the inputs in declared order, with the index of a level."""


class DerivativeCall(EvaluateCall):
    inWrt: Literal[0]
    outWrt: Literal[0, 1]
    """0 for the means, 1 for the standard deviations."""


class GradientCall(DerivativeCall):
    model_config = examples(_AT_ZERO | {"inWrt": 0, "outWrt": 0, "sens": [1.0]})

    sens: list[float] = Field(fail_fast=True)
    """A weight for each output, or for each value of a field."""


class JacobianCall(DerivativeCall):
    model_config = examples(_AT_ZERO | {"inWrt": 0, "outWrt": 0, "vec": [1.0, 0.0, 0.0]})

    vec: list[float] = Field(fail_fast=True)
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
