"""Routes for portable archives."""

from gpserve.api.routing import new_router

router = new_router(tag="Export")
