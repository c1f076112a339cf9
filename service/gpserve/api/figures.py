"""Routes for figures."""

from gpserve.api.routing import SURROGATE, new_router

router = new_router(SURROGATE, tag="Figures")
