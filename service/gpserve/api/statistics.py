"""Routes for the statistics and the sensitivity of outputs."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, Query, Response
from pydantic import ValidationError

from gpserve.api.access import reads_only
from gpserve.api.analyses import MAY_BE_PENDING
from gpserve.api.bodies import json_response
from gpserve.api.routing import SURROGATE, CurrentNode, FitNumber, Name, Wait, new_router
from gpserve.api.validation import Pointwise
from gpserve.errors import InvalidError, TooLargeError
from gpserve.schemas.overrides import Overrides
from gpserve.schemas.statistics import (
    MOST_QUANTILES,
    Quantile,
    Sensitivity,
    Statistics,
    StatisticsRequest,
)
from gpserve.schemas.validating import explain
from gpserve.usecases import fit_context, statistics
from gpserve.usecases.analyses import Pending

router = new_router(SURROGATE, tag="Statistics")

Output = Annotated[str | None, Query(max_length=200, description="One output. By default, all.")]
Seed = Annotated[int, Query(ge=0, le=2**32 - 1, description="The same seed gives the same answer.")]
Threshold = Annotated[
    float | None,
    Query(allow_inf_nan=False, description="Adds the probabilities of being above and below it."),
]
Quantiles = Annotated[
    list[Quantile] | None,
    Query(
        max_length=MOST_QUANTILES,
        description="A probability from 0.001 to 0.999; may be repeated. By default, seven from "
        "0.01 to 0.99. For a rarer event, give a threshold.",
    ),
]
IncludeNoise = Annotated[bool, Query(description="Whether the output includes its fitted noise.")]

_MOST_OVERRIDE_BYTES = 16_000  # an address has to hold them


async def _overrides(
    overrides: Annotated[
        str,
        Query(
            max_length=_MOST_OVERRIDE_BYTES,
            description="The `inputs` and `correlations` of `POST /statistics`, as a JSON object.",
        ),
    ] = "{}",
) -> Overrides:
    try:
        return Overrides.model_validate_json(overrides)
    except ValidationError as error:
        located = [each | {"loc": ("overrides", *each["loc"])} for each in error.errors()]
        raise InvalidError(explain(located)) from error


QueryOverrides = Annotated[Overrides, Depends(_overrides)]


@router.get("/statistics", response_model=Statistics, responses=MAY_BE_PENDING)
async def read_statistics(
    node: CurrentNode,
    name: Name,
    overrides: QueryOverrides,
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
    probability of passing it, however small, with its reliability index and design point. Each
    interval covers both the surrogate's error and that of sampling, at 95%. A field has them at
    each point and for its maximum, its minimum and its average; the threshold is a limit on its
    maximum.
    """
    asked = StatisticsRequest(
        output=output,
        threshold=threshold,
        quantile=quantile,
        include_noise=include_noise,
        pointwise=pointwise,
        seed=seed,
        **dict(overrides),
    )
    context = await fit_context.load(node, name, fit, wait)
    return json_response(await statistics.statistics(context, asked))


@router.post("/statistics", response_model=Statistics, responses=MAY_BE_PENDING)
@reads_only
async def ask_statistics(
    node: CurrentNode,
    name: Name,
    asked: StatisticsRequest,
    fit: FitNumber = None,
    wait: Wait = 30,
) -> Response:
    """The same, if the inputs had other distributions or correlations. Nothing is changed."""
    overrides = asked.model_dump_json(include={*Overrides.model_fields}, exclude_none=True)
    if (size := len(overrides.encode())) > _MOST_OVERRIDE_BYTES:
        raise TooLargeError(
            f"The inputs and correlations take {size:,} bytes of JSON, and the limit is "
            f"{_MOST_OVERRIDE_BYTES:,}. Declare them with PATCH instead."
        )
    wait = wait if asked.wait is None else asked.wait
    context = await fit_context.load(node, name, asked.fit or fit, wait)
    try:
        return json_response(await statistics.statistics(context, asked))
    except Pending as pending:  # on several analyses, which only the GET puts together
        query = asked.model_dump(exclude={*Overrides.model_fields, "wait"}, exclude_defaults=True)
        query |= {"overrides": overrides, "fit": context.fit.number}
        pending.location = f"/v1/surrogates/{name}/statistics?{urlencode(query, doseq=True)}"
        raise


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

    Correlated inputs get Shapley effects instead, and `measure` says which it is. Each interval
    covers both the surrogate's error and that of sampling, at 95%. A field also has the indices at
    each point.
    """
    context = await fit_context.load(node, name, fit, wait)
    return json_response(await statistics.sensitivity(context, output, seed, pointwise))
