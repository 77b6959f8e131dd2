"""Errors as RFC 9457 problem documents. This is the one place that maps them to statuses."""

import logging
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
    DeviceError,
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
    DeviceError: 409,
    TooLargeError: 413,
    InputError: 422,
    OverloadedError: 429,
    UnavailableError: 503,
}
EXPECTED = (AffineurError, ValidationError, RequestValidationError, HTTPException, ClientDisconnect)
CLIENT_GONE = 499
FAULTS_SHOWN = 10
FAULTS_READ = 1000  # listing many more would hold up the event loop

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


def problem(status: int, detail: str, errors: list[Fault] | None = None) -> Problem:
    return Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=errors or [])


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe a route's error responses for OpenAPI."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


def handle_errors(app: FastAPI) -> None:
    for kind in (*EXPECTED, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(_: Request, error: Exception) -> Response:
    return respond(error)


def respond(error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=CLIENT_GONE)
    document = explain(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if document.status in (429, 503):
        headers["Retry-After"] = "1"
    return Response(document.model_dump_json(), document.status, headers, MEDIA_TYPE)


def explain(error: Exception) -> Problem:
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail)
    if isinstance(error, ValidationError | RequestValidationError):
        return _invalid(error)
    if not isinstance(error, AffineurError):
        return problem(500, "The server failed on this request.")
    status = next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 500)
    if status == 500:
        log.error("%s", error, exc_info=error)
    return problem(status, str(error))


def _invalid(error: ValidationError | RequestValidationError) -> Problem:
    if isinstance(error, ValidationError) and error.error_count() > FAULTS_READ:
        return problem(422, f"body: {error.error_count():,} fields are unknown or wrong. See /docs for the right ones.")
    errors = error.errors()[:FAULTS_SHOWN]
    faults = [Fault(field=_field(entry["loc"]), detail=entry["msg"].removeprefix("Value error, ")) for entry in errors]
    too_many = any(entry["type"] == "too_long" for entry in errors)
    return problem(413 if too_many else 422, "; ".join(f"{fault.field}: {fault.detail}" for fault in faults), faults)


def _field(location: tuple[int | str, ...]) -> str:
    """Write a location as `texts[3].text`. The branches of a union are tagged <like this>, and left out."""
    parts = [f"[{at}]" if isinstance(at, int) else f".{at[:100]}" for at in location if not str(at).startswith("<")]
    return "".join(parts).removeprefix(".") or "body"
