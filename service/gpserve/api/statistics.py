"""Routes for the statistics and the sensitivity of outputs."""

from gpserve.api.routing import SURROGATE, new_router

router = new_router(SURROGATE, tag="Statistics")
