"""The FastAPI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from affineur.api import openapi
from affineur.api.adapters import hf, tei
from affineur.api.adapters.label_studio import routes as label_studio
from affineur.api.auth import Access
from affineur.api.errors import handle_errors
from affineur.api.middleware import Middleware
from affineur.api.rights import RouteRights
from affineur.api.routes import admin, annotate, classify, health, labels, metrics, queue
from affineur.serving.service import Service

ROUTES = (classify, hf, tei, health, metrics, admin, queue, labels, label_studio, annotate, openapi)


class Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return self.openapi_schema or openapi.complete(super().openapi(), RouteRights(self.routes))

    def build_middleware_stack(self) -> ASGIApp:
        """Put the gateway outermost, so that it also sees the answers to unexpected errors."""
        return Middleware(
            super().build_middleware_stack(), self.state.service, self.state.access, RouteRights(self.routes)
        )


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.start()
        yield
        await asyncio.to_thread(service.stop)

    app = Application(
        title="Affineur",
        summary="Calibrated text classification, and the texts most worth labelling.",
        version=version("affineur"),
        openapi_url=None,  # `openapi` serves it and /docs, as routes that declare their right
        # Left on, FastAPI's OpenTelemetry can send errors, with the texts that they quote, wherever OTEL_* points.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        lifespan=lifespan,
    )
    app.state.service = service
    app.state.access = Access(service.settings)
    handle_errors(app)
    for module in ROUTES:
        app.include_router(module.router)
    return app
