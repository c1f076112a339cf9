"""The web page."""

from gpserve.api.routing import new_router

router = new_router(include_in_schema=False)
