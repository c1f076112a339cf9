"""Routes for those who operate the service."""

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from gpserve.api.routing import CurrentNode, new_router
from gpserve.schemas.base import Health
from gpserve.settings import VERSION

router = new_router(tag="Operation")


@router.get("/health")
def check_health(node: CurrentNode) -> Health:
    """Answers 200 if the service can reach its database, and 503 if not. Needs no token."""
    node.database.ping()
    return Health(status="ok", version=VERSION)


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(request: Request) -> Response:
    """Requests, jobs, workers and memory, in the text format of Prometheus."""
    content = generate_latest(request.app.state.metrics.registry)
    return Response(content, media_type=CONTENT_TYPE_PLAIN_0_0_4)
