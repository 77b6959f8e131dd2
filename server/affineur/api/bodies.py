"""Reading JSON bodies. A route takes an ordinary typed body, on a router whose `route_class` is `JsonRoute`."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import numpy as np
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from affineur.api.limits import MAX_VALUES
from affineur.errors import TooLargeError

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class StrictRequest(BaseModel):
    """The base of /v1's request bodies. A misspelt field is an error, and no value is converted to another type."""

    model_config = ConfigDict(extra="forbid", strict=True)


class JsonRoute(APIRoute):
    """A route whose body pydantic parses.

    FastAPI would use `json.loads`, which accepts lone surrogates and any number of values.
    """

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()
        if self.body_field is None:
            return handle
        model: Any = self.body_field.field_info.annotation

        async def parse_and_handle(request: Request) -> Response:
            return await handle(_ParsedRequest(request, await read_body(request, model)))

        return parse_and_handle


class _ParsedRequest(Request):
    """Gives FastAPI a body that is already validated, which it passes on to the route."""

    def __init__(self, request: Request, parsed: BaseModel) -> None:
        super().__init__(request.scope, request.receive)
        self._parsed = parsed

    async def body(self) -> bytes:
        return b"{}"  # FastAPI only checks that it is not empty, so the real bytes need not stay in memory

    async def json(self) -> BaseModel:
        return self._parsed


async def read_body[BodyModel: BaseModel](request: Request, model: type[BodyModel]) -> BodyModel:
    """Parse and validate a request's body in one pass. `LargeBodiesMiddleware` limits its size."""
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise HTTPException(415, "Send the body as JSON, with the header Content-Type: application/json.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
    if len(body) > MAX_VALUES and await asyncio.to_thread(_count_values, body) > MAX_VALUES:
        raise TooLargeError(f"The body holds over {MAX_VALUES:,} JSON values. Send the texts in several requests.")
    return model.model_validate_json(body)


def _count_values(body: bytearray) -> int:
    """Count the commas and the opening brackets that are outside strings."""
    unescaped = body.replace(rb"\\", b"").replace(rb"\"", b"")
    codes = np.frombuffer(unescaped, np.uint8)
    in_string = np.logical_xor.accumulate(codes == ord('"'))
    outside = codes[~in_string]
    return sum(int(np.count_nonzero(outside == mark)) for mark in b",[{")
