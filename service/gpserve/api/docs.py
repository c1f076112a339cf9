"""The interactive documentation at /docs, which loads nothing from outside."""

from importlib.resources import files
from typing import Literal

from fastapi import Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse

from gpserve.api.routing import new_router

router = new_router("/docs", include_in_schema=False)

# Swagger UI starts from an inline script, and sets styles inline.
_POLICY = "default-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'"


@router.get("")
def show_docs(request: Request) -> Response:
    root = request.scope["root_path"]
    response = get_swagger_ui_html(
        openapi_url=root + request.app.openapi_url,
        title="API · gpserve",
        swagger_js_url=f"{root}/docs/swagger-ui-bundle.js",
        swagger_css_url=f"{root}/docs/swagger-ui.css",
        swagger_favicon_url=f"{root}/static/icon.svg",
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    )
    response.headers["Content-Security-Policy"] = _POLICY
    return response


@router.get("/{asset}")
def read_docs_asset(asset: Literal["swagger-ui-bundle.js", "swagger-ui.css"]) -> Response:
    return FileResponse(str(files("fastapi_offline") / "static" / asset))
