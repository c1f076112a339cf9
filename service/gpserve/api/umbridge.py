"""Each fitted surrogate as a model of the UM-Bridge protocol, version 1.0.

The routes sit at the root, because the C++ client takes no prefix. A model has one input vector
and two output vectors: the means and the standard deviations. A level is its index, and a field's
values follow each other in its output's place.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from fastapi import Request, Response
from pydantic import BaseModel, ValidationError

from gpserve.api.access import reads_only
from gpserve.api.bodies import SMALL_BYTES, json_response, parse_json
from gpserve.api.openapi import request_body
from gpserve.api.routing import CurrentNode, new_router
from gpserve.errors import ConflictError, InvalidError, NotFoundError
from gpserve.runtime.catalog import Served
from gpserve.runtime.node import Node
from gpserve.schemas import umbridge as bodies
from gpserve.schemas.points import check_points
from gpserve.schemas.predictions import PredictionOptions
from gpserve.schemas.rows import Matrix, quoted
from gpserve.schemas.validating import explain
from gpserve.usecases import predictions, surrogates
from gpserve_engine.errors import EngineError

router = new_router(tag="UM-Bridge")

Call = TypeVar("Call", bound=bodies.ModelCall)
Endpoint = TypeVar("Endpoint", bound=Callable[..., Awaitable[Response]])

_VALUES, _SLOPES = PredictionOptions(), PredictionOptions(include=["gradient"])
_FAULT: dict[int | str, dict[str, Any]] = {
    400: {"model": bodies.Fault, "description": "An error, in the protocol's own form."}
}


def _route(
    path: str, call: type[bodies.ModelCall], answer: type[BaseModel]
) -> Callable[[Endpoint], Endpoint]:
    post = router.post(
        path, response_model=answer, responses=_FAULT, openapi_extra=request_body(call)
    )
    return lambda endpoint: post(reads_only(endpoint))


@router.get("/Info")
def umbridge_info(node: CurrentNode) -> bodies.Info:
    """The protocol's version, and the surrogates that have a fit."""
    fitted = [each.name for each in surrogates.get_all(node) if each.served_fit is not None]
    return bodies.Info(protocolVersion=1.0, models=fitted)


@_route("/ModelInfo", bodies.ModelCall, bodies.ModelInfo)
async def umbridge_model_info(node: CurrentNode, request: Request) -> Response:
    """What a model supports: everything but the Hessian."""
    support = {"support": bodies.Support().model_dump()}
    return await _answer(node, request, bodies.ModelCall, lambda served, call: support)


@_route("/InputSizes", bodies.ModelCall, bodies.InputSizes)
async def umbridge_input_sizes(node: CurrentNode, request: Request) -> Response:
    """The length of the one input vector."""

    def sizes(served: Served, call: bodies.ModelCall) -> dict[str, Any]:
        return {"inputSizes": [len(served.fitted.input_names)]}

    return await _answer(node, request, bodies.ModelCall, sizes)


@_route("/OutputSizes", bodies.ModelCall, bodies.OutputSizes)
async def umbridge_output_sizes(node: CurrentNode, request: Request) -> Response:
    """The lengths of the two output vectors: the means, and the standard deviations."""

    def sizes(served: Served, call: bodies.ModelCall) -> dict[str, Any]:
        return {"outputSizes": [served.fitted.width] * 2}

    return await _answer(node, request, bodies.ModelCall, sizes)


@_route("/Evaluate", bodies.EvaluateCall, bodies.Vectors)
async def umbridge_evaluate(node: CurrentNode, request: Request) -> Response:
    """The mean and the standard deviation of each output at one point."""

    def evaluate(served: Served, call: bodies.EvaluateCall) -> dict[str, Any]:
        found = served.fitted.predict(_point(served, call)).values()
        return _output(
            np.array([np.hstack([each[q][0] for each in found]) for q in ("mean", "std")])
        )

    return await _answer(node, request, bodies.EvaluateCall, evaluate, _VALUES)


@_route("/Gradient", bodies.GradientCall, bodies.Vector)
async def umbridge_gradient(node: CurrentNode, request: Request) -> Response:
    """The gradient of a weighted sum of the means, or of the standard deviations."""

    def gradient(served: Served, call: bodies.GradientCall) -> dict[str, Any]:
        weights = _vector(call.sens, "sens", served.fitted.output_names, served.fitted.width)
        return _output(weights @ _jacobian(served, call))

    return await _answer(node, request, bodies.GradientCall, gradient, _SLOPES)


@_route("/ApplyJacobian", bodies.JacobianCall, bodies.Vector)
async def umbridge_apply_jacobian(node: CurrentNode, request: Request) -> Response:
    """The derivatives of the means, or of the standard deviations, along a direction."""

    def apply(served: Served, call: bodies.JacobianCall) -> dict[str, Any]:
        direction = _vector(call.vec, "vec", served.fitted.input_names)
        return _output(_jacobian(served, call) @ direction)

    return await _answer(node, request, bodies.JacobianCall, apply, _SLOPES)


@router.post("/ApplyHessian", include_in_schema=False)
@reads_only
async def umbridge_apply_hessian(node: CurrentNode, request: Request) -> Response:
    def refuse(served: Served, call: bodies.ModelCall) -> dict[str, Any]:
        raise _FaultError("UnsupportedFeature", "A surrogate has no Hessian.")

    return await _answer(node, request, bodies.ModelCall, refuse)


class _FaultError(Exception):
    def __init__(self, kind: bodies.ErrorType, message: str) -> None:
        super().__init__(message)
        self.kind = kind


async def _answer(
    node: Node,
    request: Request,
    schema: type[Call],
    respond: Callable[[Served, Call], dict[str, Any]],
    cost: PredictionOptions | None = None,
) -> Response:
    """The model is looked for before the rest is checked, as the protocol's clients expect."""
    try:
        body = await request.body()
        # Only the weights of a gradient grow with the outputs.
        weights = node.settings.max_run_values if schema is bodies.GradientCall else 0
        if len(body) > SMALL_BYTES + 64 * (node.settings.max_inputs + weights):
            raise InvalidError("The body is far larger than one point takes.")
        parse = partial(parse_json, body, node.settings)
        data = parse() if len(body) <= SMALL_BYTES else await node.compute(parse)
        served = await _model(node, bodies.ModelCall.model_validate(data))
        work = partial(respond, served, schema.model_validate(data))
        if cost is None or predictions.is_quick(served, 1, cost):
            return json_response(work())
        return json_response(await node.compute(work, brief=predictions.is_brief(served, 1, cost)))
    except ValidationError as error:
        fault = _FaultError("InvalidInput", explain(error.errors(include_input=False)))
    except (InvalidError, EngineError) as error:
        fault = _FaultError("InvalidInput", str(error))
    except _FaultError as error:
        fault = error
    return json_response({"error": {"type": fault.kind, "message": str(fault)}}, 400)


async def _model(node: Node, call: bodies.ModelCall) -> Served:
    try:
        return await node.catalog.served(call.name, call.config.fit if call.config else None)
    except (NotFoundError, ConflictError) as error:
        raise _FaultError("ModelNotFound", str(error)) from error


def _point(served: Served, call: bodies.EvaluateCall) -> Matrix:
    """(1, inputs)."""
    x = _vector(call.input[0], "input[0]", served.fitted.input_names)[None, :]
    check_points(x, served.definition, "input")
    served.fitted.require_levels(served.definition, x)
    return x


def _vector(values: list[float], field: str, names: tuple[str, ...], size: int = 0) -> Matrix:
    """One value for each name, unless fields make it another `size`."""
    if len(values) != (needed := size or len(names)):
        raise InvalidError(
            f"{field} has {len(values)} values, but needs {needed}: {quoted(names)}."
        )
    return np.array(values, dtype=np.float64)


def _jacobian(served: Served, call: bodies.DerivativeCall) -> Matrix:
    """(the outputs' values, inputs)."""
    point, models = _point(served, call), served.fitted.models.values()
    slopes = (each.std_gradient if call.outWrt else each.gradient for each in models)
    return np.vstack([slope(point)[0] for slope in slopes])


def _output(values: Matrix) -> dict[str, Any]:
    if not np.isfinite(values).all():
        raise InvalidError("The answer overflows. Check the values and their units.")
    return {"output": values}
