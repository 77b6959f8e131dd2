"""The FastAPI application: its middleware, in order, and its routes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from affineur.api import openapi
from affineur.api.adapters import hf, tei
from affineur.api.adapters.label_studio import routes as label_studio
from affineur.api.auth import Access
from affineur.api.errors import handle_errors
from affineur.api.middleware.access import AccessMiddleware
from affineur.api.middleware.fast_path import FastPathMiddleware
from affineur.api.middleware.large_bodies import LargeBodiesMiddleware
from affineur.api.middleware.large_responses import LargeResponsesMiddleware
from affineur.api.middleware.tracking import TrackingMiddleware
from affineur.api.rights import RouteRights
from affineur.api.routes import admin, annotate, classify, embed, health, labels, metrics, model, queue, uncertainty
from affineur.serving.service import Service

MODEL_ROUTES = (classify, uncertainty, embed, model, hf, tei)
OTHER_ROUTES = (health, metrics, admin, queue, labels, label_studio, annotate, openapi)


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return self.openapi_schema or openapi.complete(super().openapi(), RouteRights(self.routes))


def create_app(service: Service) -> FastAPI:
    """Return the application. Its start-up and shutdown start and stop the service's background work.

    A middleware that is added to it with `add_middleware` runs before these ones, on every route.
    """

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.start()
        yield
        await asyncio.to_thread(service.stop)

    app = _Application(
        title="Affineur",
        summary="Calibrated text classification, and the texts most worth labelling.",
        version=version("affineur"),
        openapi_url=None,  # `openapi` serves it and /docs, as routes that declare their right
        # Left on, FastAPI's OpenTelemetry can send errors, with the texts that they quote, wherever OTEL_* points.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        lifespan=lifespan,
    )
    app.state["service"] = service
    app.state["access"] = Access(service.settings)
    handle_errors(app)
    for module in (*MODEL_ROUTES, *OTHER_ROUTES):
        app.include_router(module.router)

    # Each wraps those above it, so a request meets them from the bottom up.
    app.add_middleware(FastPathMiddleware, routes=app.routes)
    app.add_middleware(LargeBodiesMiddleware)
    app.add_middleware(AccessMiddleware, access=app.state["access"], routes=app.routes)
    app.add_middleware(LargeResponsesMiddleware)
    app.add_middleware(TrackingMiddleware, metrics=service.request_metrics, log_all=service.settings.log_requests)
    return app
