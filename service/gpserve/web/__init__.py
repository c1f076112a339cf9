"""The web page: rendered here, and brought to life by scripts that use the public API."""

from gpserve.web.routes import router

__all__ = ["router"]
