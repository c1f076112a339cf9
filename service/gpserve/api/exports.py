"""The routes that export a model, one for each format."""

from fastapi import Response

from gpserve.api.media import BINARY
from gpserve.api.routing import SURROGATE, CurrentNode, FitNumber, Name, Wait, new_router
from gpserve.api.tables import download_headers
from gpserve.formats.export import FORMATS, Format, export

router = new_router(SURROGATE, tag="Export")


def _add_route(suffix: str, kind: Format) -> None:
    content = {kind.media_type: {"schema": BINARY}}

    @router.get(
        f"/export.{suffix}",
        name=f"export_{suffix}",
        summary=f"Export {kind.label}",
        description=f"{kind.summary}\n\nThe answer is never 202, whatever `wait` is.",
        response_class=Response,
        responses={200: {"description": "The model.", "content": content}},
    )
    async def route(
        node: CurrentNode, name: Name, fit: FitNumber = None, wait: Wait = 30
    ) -> Response:
        served = await node.catalog.served(name, fit)
        file = await node.compute(
            lambda: export(suffix, served.definition, served.fitted, served.number, node.settings)
        )
        headers = download_headers(f"{name}.{suffix}", served.number)
        return Response(file, 200, headers, kind.media_type)


for each in FORMATS.items():
    _add_route(*each)
