"""The UM-Bridge protocol."""

from gpserve.api.routing import new_router

router = new_router(tag="UM-Bridge")
