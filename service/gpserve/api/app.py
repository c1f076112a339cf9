"""The application: all routers behind one gateway."""

from functools import cache, partial
from typing import NoReturn

from fastapi import FastAPI
from starlette.types import ASGIApp

from gpserve import web
from gpserve.api import (
    analyses,
    archives,
    benchmarks,
    docs,
    evaluations,
    exports,
    figures,
    fits,
    inferences,
    learning_curves,
    openapi,
    operation,
    optimum,
    predictions,
    problems,
    samples,
    statistics,
    suggestions,
    surrogates,
    tables,
    umbridge,
    validation,
)
from gpserve.api.gateway import Gateway
from gpserve.runtime.node import Node
from gpserve.settings import VERSION
from gpserve.usecases.analyses import Pending

# In the order in which /docs shows them.
_ROUTERS = (
    surrogates.router,
    evaluations.router,
    tables.router,
    fits.router,
    analyses.router,
    predictions.router,
    samples.router,
    validation.router,
    learning_curves.router,
    figures.router,
    suggestions.router,
    optimum.router,
    statistics.router,
    inferences.router,
    exports.router,
    archives.router,
    benchmarks.router,
    umbridge.router,
    operation.router,
    docs.router,
    web.router,
)


def create_api() -> FastAPI:
    """The routes alone, which is enough to describe them."""
    api = FastAPI(
        title="gpserve",
        version=VERSION,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    api.openapi = cache(partial(openapi.describe, api))  # type: ignore[method-assign]
    api.add_exception_handler(Pending, analyses.handle_pending)
    for kind in problems.EXPECTED:
        api.add_exception_handler(kind, problems.handle)
    api.add_exception_handler(Exception, _leave_to_the_gateway)
    for router in _ROUTERS:
        api.include_router(router)
    return api


async def _leave_to_the_gateway(_: object, error: Exception) -> NoReturn:
    raise error


def create_app(node: Node) -> ASGIApp:
    return Gateway(create_api(), node)
