"""Prometheus metrics."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from affineur.api.request_io import service_of
from affineur.api.rights import needs
from affineur.serving.metrics import ServiceCollector

router = APIRouter(tags=["health"])


@router.get("/metrics", response_class=PlainTextResponse)
@needs("any key")
async def metrics(request: Request) -> Response:
    """Metrics in Prometheus's text format."""
    return Response(generate_latest(ServiceCollector(service_of(request))), media_type=CONTENT_TYPE_PLAIN_0_0_4)
