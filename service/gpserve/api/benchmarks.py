"""The route for the benchmark simulator."""

from fastapi import Response

from gpserve.api.access import reads_only
from gpserve.api.bodies import json_response
from gpserve.api.routing import CurrentNode, new_router
from gpserve.schemas.benchmarks import BeamAnswer, BeamRequest
from gpserve.schemas.rows import as_matrix
from gpserve_engine.data import beam

router = new_router("/v1/benchmarks", tag="Benchmark")

_REMEDY = "Split the request"


@router.post("/beam/evaluate", response_model=BeamAnswer)
@reads_only
def evaluate_beam(node: CurrentNode, request: BeamRequest) -> Response:
    """Run the example simulator: a cantilever beam whose stiffness is a random field.

    The length of the rows sets the number of terms in the field.
    """
    node.settings.enforce("max_points", len(request.x), "points", _REMEDY)
    elements = request.elements
    node.settings.enforce("max_answer_values", len(request.x) * elements, "elements", _REMEDY)
    x = as_matrix(request.x, [f"xi{term + 1}" for term in range(len(request.x[0]))], "x")
    outputs = beam.evaluate(x, elements)
    answer: dict[str, object] = {"outputs": outputs}
    if "deflection" in request.include:
        outputs["deflection"], answer["positions"] = beam.deflection(x, elements), beam.POSITIONS
    if "gradient" in request.include:
        answer["gradients"] = beam.gradients(x, elements)
    return json_response(answer)
