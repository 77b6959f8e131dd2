"""The FastAPI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from affineur.api import annotate, health, label_admin, label_studio, queue, v1
from affineur.api.exchange import BODIES
from affineur.api.problems import Problem, handle_errors
from affineur.api.service import Service


class Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Add the models that routes name without FastAPI parsing them."""
        document = super().openapi()
        models: list[type[BaseModel]] = [Problem, *BODIES]
        _, found = models_json_schema([(m, "validation") for m in models], ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= found["$defs"]
        return document


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.attendant.start()
        yield
        await asyncio.to_thread(service.attendant.stop)

    app = Application(
        title="Affineur",
        summary="Calibrated text classification, and the texts most worth labelling.",
        version=version("affineur"),
        redoc_url=None,
        lifespan=lifespan,
    )
    app.state.service = service
    handle_errors(app)
    for router in (v1.router, health.router, queue.router, label_admin.router, label_studio.router, annotate.router):
        app.include_router(router)
    return app
