"""The route for the benchmark simulator."""

from fastapi import Response

from gpserve.api.access import reads_only
from gpserve.api.bodies import json_response
from gpserve.api.routing import CurrentNode, new_router
from gpserve.schemas.predictions import BeamAnswer, BeamRequest
from gpserve.schemas.rows import as_matrix
from gpserve_engine.data import beam

router = new_router("/v1/benchmarks", tag="Benchmark")


@router.post("/beam/evaluate", response_model=BeamAnswer)
@reads_only
def evaluate_beam(node: CurrentNode, request: BeamRequest) -> Response:
    """Run the example simulator: a cantilever beam whose stiffness is a random field.

    The length of the rows sets the number of terms in the field.
    """
    node.settings.enforce("max_points", len(request.x), "points", "Split the request")
    terms = [f"xi{term + 1}" for term in range(len(request.x[0]))]
    return json_response({"outputs": beam.evaluate(as_matrix(request.x, terms, "x"))})
