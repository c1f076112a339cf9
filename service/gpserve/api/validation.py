"""Routes that say how far a fit can be trusted."""

from gpserve.api.routing import SURROGATE, new_router

router = new_router(SURROGATE, tag="Validation")
