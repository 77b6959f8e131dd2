"""Running the application on a socket."""

import logging
import socket
from collections.abc import Callable
from contextlib import closing

import uvicorn

from affineur.api.app import create_app
from affineur.api.service import Service
from affineur.api.settings import Settings
from affineur.errors import InputError
from affineur.progress import note


def run(settings: Settings, greeting: Callable[[str], str] | None = None) -> None:
    """Serve until a signal. The port opens only once the model is loaded and verified."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("alembic").setLevel(logging.WARNING)
    with closing(Service(settings)) as service, _listen(settings) as listener:
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        engine = service.classifier.model
        note(f"Serving {settings.bundle} ({engine.variant.precision}; {engine.hardware}) on {url}")
        note(f"Annotate at {url}/annotate; the queue is kept in {service.attendant.location}")
        if greeting:
            note(greeting(url))
        config = uvicorn.Config(create_app(service), log_level="warning", access_log=False, proxy_headers=False)
        uvicorn.Server(config).run([listener])


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {settings.host}:{settings.port} ({error}). Choose another --port."
        ) from error
