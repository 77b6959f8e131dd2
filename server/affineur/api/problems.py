"""Errors as RFC 9457 problem documents. This is the one place that maps them to statuses."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from affineur.errors import (
    AffineurError,
    ConflictError,
    InputError,
    ModelError,
    NotFoundError,
    OverloadedError,
    TooLargeError,
    UnavailableError,
)

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[Exception], int] = {
    NotFoundError: 404,
    ConflictError: 409,
    ModelError: 409,
    TooLargeError: 413,
    InputError: 422,
    OverloadedError: 429,
    UnavailableError: 503,
}
CLIENT_GONE = 499
FAULTS_SHOWN = 10

log = logging.getLogger(__name__)


class Fault(BaseModel):
    field: str
    detail: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Fault] = []


def problem(
    status: int, detail: str, errors: list[Fault] | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    document = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=errors or [])
    return Response(document.model_dump_json(), status, headers, MEDIA_TYPE)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe a route's error responses for OpenAPI."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


def handle_errors(app: FastAPI) -> None:
    for kind in (AffineurError, ValidationError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(_: Request, error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=CLIENT_GONE)
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, ValidationError | RequestValidationError):
        return _invalid(error)
    if not isinstance(error, AffineurError):
        return problem(500, "The server failed on this request.")
    status = next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 500)
    if status == 500:
        log.error("%s", error)
    return problem(status, str(error), headers={"Retry-After": "1"} if status in (429, 503) else None)


def _invalid(error: ValidationError | RequestValidationError) -> Response:
    errors = error.errors()[:FAULTS_SHOWN]
    faults = [Fault(field=_field(entry["loc"]), detail=entry["msg"].removeprefix("Value error, ")) for entry in errors]
    too_many = any(entry["type"] == "too_long" for entry in errors)
    return problem(413 if too_many else 422, "; ".join(f"{fault.field}: {fault.detail}" for fault in faults), faults)


def _field(location: tuple[int | str, ...]) -> str:
    """Write a location as `texts[3].text`. The branches of a union are tagged <like this>, and left out."""
    parts = [f"[{at}]" if isinstance(at, int) else f".{at[:100]}" for at in location if not str(at).startswith("<")]
    return "".join(parts).removeprefix(".") or "body"
