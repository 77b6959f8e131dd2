"""The OpenAPI document, and Swagger UI from local files: a CDN's script would run with the rights of our pages."""

from importlib.resources import files
from typing import Any, Literal

from fastapi import APIRouter
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from affineur.api.access import need
from affineur.api.exchange import BODIES
from affineur.api.problems import Problem, documented

router = APIRouter(include_in_schema=False)


def complete(document: dict[str, Any]) -> dict[str, Any]:
    """Add what FastAPI cannot see: the bodies that routes parse themselves, and what the gateway answers."""
    models: list[type[BaseModel]] = [Problem, *BODIES]
    _, found = models_json_schema([(m, "validation") for m in models], ref_template="#/components/schemas/{model}")
    document["components"]["schemas"] |= found["$defs"]
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if need(method.upper(), path) != "nothing":
                operation["security"] = [{"key": []}]
                refusals = documented(401, 403, *((408, 429) if "requestBody" in operation else ()))
                operation["responses"] = {str(status): each for status, each in refusals.items()} | operation[
                    "responses"
                ]
    return document


@router.get("/docs")
def page() -> HTMLResponse:
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="Affineur",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="annotate/icon.svg",
        swagger_ui_parameters={"validatorUrl": None},  # its badge would send our address to swagger.io
    )


@router.get("/docs/{name}")
def asset(name: Literal["swagger-ui-bundle.js", "swagger-ui.css"]) -> FileResponse:
    return FileResponse(str(files("fastapi_offline") / "static" / name))
