"""Routes for the statistics and the sensitivity of outputs."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from gpserve.api.analyses import MAY_BE_PENDING
from gpserve.api.bodies import json_response
from gpserve.api.routing import SURROGATE, CurrentNode, FitNumber, Name, Wait, new_router
from gpserve.api.validation import Pointwise
from gpserve.schemas.statistics import Sensitivity, Statistics
from gpserve.usecases import fit_context, statistics

router = new_router(SURROGATE, tag="Statistics")

Output = Annotated[str | None, Query(max_length=200, description="One output. By default, all.")]
Seed = Annotated[int, Query(ge=0, le=2**32 - 1, description="The same seed gives the same answer.")]
Threshold = Annotated[
    float | None,
    Query(allow_inf_nan=False, description="Adds the probabilities of being above and below it."),
]
Quantiles = Annotated[
    list[Annotated[float, Field(ge=0.001, le=0.999)]] | None,
    Query(
        max_length=100,
        description="A probability from 0.001 to 0.999; may be repeated. By default, seven from "
        "0.01 to 0.99. For a rarer event, give a threshold.",
    ),
]
IncludeNoise = Annotated[bool, Query(description="Whether the output includes its fitted noise.")]


@router.get("/statistics", response_model=Statistics, responses=MAY_BE_PENDING)
async def read_statistics(
    node: CurrentNode,
    name: Name,
    output: Output = None,
    threshold: Threshold = None,
    quantile: Quantiles = None,
    include_noise: IncludeNoise = True,
    pointwise: Pointwise = True,
    seed: Seed = 0,
    fit: FitNumber = None,
    wait: Wait = 30,
) -> Response:
    """How each output is distributed when the inputs follow their distributions.

    Gives the mean, the standard deviation, quantiles and a density; and with a `threshold`, the
    probability of passing it, however small. Each interval covers both the surrogate's error and
    that of sampling, at 95%. A field has them at each point and for its maximum, its minimum and
    its average; the threshold is a limit on its maximum.
    """
    context, options = (
        await fit_context.load(node, name, fit, wait),
        (quantile, include_noise, seed, pointwise),
    )
    return json_response(await statistics.statistics(context, output, threshold, *options))


@router.get("/sensitivity", response_model=Sensitivity, responses=MAY_BE_PENDING)
async def read_sensitivity(
    node: CurrentNode,
    name: Name,
    output: Output = None,
    pointwise: Pointwise = True,
    seed: Seed = 0,
    fit: FitNumber = None,
    wait: Wait = 30,
) -> Response:
    """Which inputs matter: first-order and total Sobol indices, and main-effect curves.

    The inputs follow their distributions, independently. Each interval covers both the
    surrogate's error and that of sampling, at 95%. A field also has the indices at each point.
    """
    context = await fit_context.load(node, name, fit, wait)
    return json_response(await statistics.sensitivity(context, output, seed, pointwise))
