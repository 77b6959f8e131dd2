"""Errors as RFC 9457 problem documents. This is the one place that maps them to statuses."""

import logging
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from affineur.api.limits import MAX_BODY_BYTES, MIB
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
CLIENT_GONE = 499  # nginx's status for it; only metrics and logs see it
FIELDS_SHOWN = 10
FIELDS_READ = 1000  # listing many more would hold up the event loop
FIELD_NAME_CHARACTERS = 100

log = logging.getLogger(__name__)


class InvalidField(BaseModel):
    """A field of the request, such as `texts[3].text`, and what is wrong with it."""

    field: str
    detail: str


class Problem(BaseModel):
    """An error, as RFC 9457 describes it."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[InvalidField] = []


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe a route's error responses for OpenAPI."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


BODY_ERRORS = documented(413, 415, 422)
"""What any route with a body can answer."""
MODEL_ERRORS = BODY_ERRORS | documented(409, 429)
"""What any route that runs the model can answer."""


def handle_errors(app: FastAPI) -> None:
    """Make the application answer every error with a problem document."""

    async def handle(_: Request, error: Exception) -> Response:
        return error_response(error)

    for kind in (*EXPECTED, Exception):
        app.add_exception_handler(kind, handle)


def error_response(error: Exception) -> Response:
    """Return the response to any error, with the headers that go with its status."""
    if isinstance(error, ClientDisconnect):
        return Response(status_code=CLIENT_GONE)
    problem = explain(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if problem.status in (429, 503):
        headers["Retry-After"] = "1"
    return Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)


def explain(error: Exception) -> Problem:
    """Return an error's problem document. An unexpected error's message is left out, since it may quote a text."""
    if isinstance(error, HTTPException):
        if error.status_code == 413:  # from Starlette's body limit, which names neither the limit nor a remedy
            return _problem(413, f"The body is over {MAX_BODY_BYTES // MIB} MiB. Send the texts in several requests.")
        return _problem(error.status_code, error.detail)
    if isinstance(error, ValidationError | RequestValidationError):
        return _invalid_request(error)
    if not isinstance(error, AffineurError):
        return _problem(500, "The server failed on this request.")
    status = next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 500)
    if status == 500:
        log.error("%s", error, exc_info=error)
    return _problem(status, str(error))


def _problem(status: int, detail: str, errors: list[InvalidField] | None = None) -> Problem:
    return Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=errors or [])


def _invalid_request(error: ValidationError | RequestValidationError) -> Problem:
    if isinstance(error, ValidationError) and error.error_count() > FIELDS_READ:
        detail = f"body: {error.error_count():,} fields are unknown or wrong. See /docs for the right ones."
        return _problem(422, detail)
    entries = error.errors()[:FIELDS_SHOWN]
    fields = [
        InvalidField(field=_field_name(entry["loc"]), detail=entry["msg"].removeprefix("Value error, "))
        for entry in entries
    ]
    too_many = any(entry["type"] == "too_long" for entry in entries)
    detail = "; ".join(f"{invalid.field}: {invalid.detail}" for invalid in fields)
    return _problem(413 if too_many else 422, detail, fields)


def _field_name(location: tuple[int | str, ...]) -> str:
    """Write a location as `texts[3].text`. The branches of a union are tagged <like this>, and left out."""
    name = ""
    for step in location:
        if isinstance(step, int):
            name += f"[{step}]"
        elif not step.startswith("<"):
            name += f".{step[:FIELD_NAME_CHARACTERS]}"
    return name.removeprefix(".") or "body"
