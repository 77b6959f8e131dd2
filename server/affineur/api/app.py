"""The FastAPI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from affineur.api import admin, annotate, health, hf, label_admin, label_studio, metrics, queue, reference, tei, v1
from affineur.api.gateway import Gateway
from affineur.api.problems import handle_errors
from affineur.api.rights import RouteRights
from affineur.api.service import Service

ROUTES = (v1, hf, tei, health, metrics, admin, queue, label_admin, label_studio, annotate, reference)


class Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return self.openapi_schema or reference.complete(super().openapi(), RouteRights(self.routes))

    def build_middleware_stack(self) -> ASGIApp:
        """Put the gateway outermost, so that it also sees the answers to unexpected errors."""
        return Gateway(super().build_middleware_stack(), self.state.service, RouteRights(self.routes))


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
        openapi_url=None,  # `reference` serves it and /docs, as routes that declare their right
        # Left on, FastAPI's OpenTelemetry can send errors, with the texts that they quote, wherever OTEL_* points.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        lifespan=lifespan,
    )
    app.state.service = service
    handle_errors(app)
    for module in ROUTES:
        app.include_router(module.router)
    return app
