"""Routes that say what to run next."""

from gpserve.api.routing import SURROGATE, new_router

router = new_router(SURROGATE, tag="Suggestions")
