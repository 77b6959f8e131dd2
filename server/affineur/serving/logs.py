"""The server's log: a JSON object a line, or text on a terminal. It holds no text of a user's, and no key."""

import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

from affineur.types import LogFormat

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class Formatter(logging.Formatter):
    """Writes a record with the id of its request, and with the `fields` that were passed in its `extra`."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = record.getMessage().encode(errors="replace").decode()  # a path need not be valid Unicode
        fields = {"request_id": request_id.get()} if request_id.get() else {}
        fields |= getattr(record, "fields", {})
        trace = _trace(record.exc_info[1]) if record.exc_info else ""
        if self._as_json:
            level = record.levelname.lower()
            entry = {"time": time, "level": level, "logger": record.name, "message": message, **fields}
            if trace:
                entry["traceback"] = trace
            return orjson.dumps(entry).decode()
        line = " ".join([time, record.levelname, message, *(f"{name}={value}" for name, value in fields.items())])
        return f"{line}\n{trace}".rstrip()


def configure(style: LogFormat) -> None:
    """Send every logger's lines, and warnings, to standard error. Other libraries log only warnings and errors."""
    if style == "auto":
        style = "text" if sys.stderr.isatty() else "json"
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(as_json=style == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("affineur").setLevel(logging.INFO)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # a line that cannot be written, as on a full disk, is dropped


def _trace(error: BaseException | None) -> str:
    """Give the kind and the place of an error and of its causes, without their messages, which may quote a text."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return "".join(f"{type(each).__name__}\n{''.join(traceback.format_tb(each.__traceback__))}" for each in chain)
