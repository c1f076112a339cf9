"""The route for sample paths."""

from gpserve.api.routing import SURROGATE, new_router

router = new_router(SURROGATE, tag="Predictions")
