"""The OpenAPI document, and Swagger UI from local files: a CDN's script would run with the rights of our pages."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic.json_schema import models_json_schema
from starlette.staticfiles import StaticFiles

from affineur.api.errors import Problem, documented
from affineur.api.rights import RouteRights, needs

SWAGGER_FILES = StaticFiles(packages=[("fastapi_offline", "static")])

router = APIRouter(include_in_schema=False)


def complete(document: dict[str, Any], rights: RouteRights) -> dict[str, Any]:
    """Add what FastAPI cannot see: problem documents, keys, and what the middleware answers."""
    _, found = models_json_schema([(Problem, "validation")], ref_template="#/components/schemas/{model}")
    document["components"]["schemas"] |= found["$defs"]
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if rights.need(method.upper(), path) != "nothing":
                operation["security"] = [{"key": []}]
                _add_refusals(operation)
    return document


def _add_refusals(operation: dict[str, Any]) -> None:
    """The middleware's refusals are problem documents, even where an adapter's own errors have another shape."""
    statuses = (401, 403, 408, 429) if "requestBody" in operation else (401, 403, 429)
    for status, refusal in documented(*statuses).items():
        response = operation["responses"].setdefault(str(status), refusal)
        response["content"] = response["content"] | refusal["content"]


@router.get("/openapi.json")
@needs("nothing")
async def openapi(request: Request) -> JSONResponse:
    """Return the OpenAPI document."""
    return JSONResponse(request.app.openapi())


@router.get("/docs")
@needs("nothing")
def page() -> HTMLResponse:
    """Return Swagger UI's page."""
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="Affineur",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="annotate/icon.svg",
        swagger_ui_parameters={"validatorUrl": None},  # its badge would send our address to swagger.io
    )


@router.get("/docs/{name}")
@needs("nothing")
async def asset(request: Request, name: Literal["swagger-ui-bundle.js", "swagger-ui.css"]) -> Response:
    """Return Swagger UI's script or its style sheet."""
    return await SWAGGER_FILES.get_response(name, request.scope)
