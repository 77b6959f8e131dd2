"""Running the application on a socket."""

import gc
import logging
import signal
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from types import FrameType

import uvicorn

from affineur.api.app import create_app
from affineur.api.write_timeout import WriteTimeoutProtocol
from affineur.console import note
from affineur.errors import InputError
from affineur.serving import logs
from affineur.serving.service import Service
from affineur.serving.settings import Settings

FINISH_SECONDS = 25  # for the requests in progress; with a short drain, inside Kubernetes's usual 30
KEEP_ALIVE_SECONDS = 75  # longer than a proxy's, so that it never sends on a connection that is closing

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    service: Service

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.service.stopping = True
        super().handle_exit(sig, frame)


def run(settings: Settings, greeting: Callable[[str], str] | None = None) -> None:
    """Serve until a signal. The port opens only once the model is loaded and verified.

    `greeting` is given the server's URL, and returns something more to print.
    """
    logs.configure(settings.log_format)
    _allow_many_connections()
    with closing(Service(settings)) as service, _listen(settings) as listener:
        server = _Server(configure(service))
        server.service = service
        signal.signal(signal.SIGTERM, server.handle_exit)  # uvicorn raises it again at the end: that is no failure
        gc.freeze()  # or else each full collection walks every module, while all requests wait
        _announce(service, listener.getsockname()[1], greeting)
        server.run([listener])


def configure(service: Service) -> uvicorn.Config:
    """Return uvicorn's configuration, with the application for this service."""
    return uvicorn.Config(
        create_app(service),
        http=WriteTimeoutProtocol,
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_lame_duck=service.settings.drain_seconds,
        timeout_graceful_shutdown=FINISH_SECONDS,
    )


def _announce(service: Service, port: int, greeting: Callable[[str], str] | None) -> None:
    settings = service.settings
    model = service.classifier.model
    url = f"http://[{settings.host}]:{port}" if ":" in settings.host else f"http://{settings.host}:{port}"
    described = f"{settings.bundle} ({model.variant.precision}; {model.hardware})"
    log.info("Serving %s on %s as model %s", described, url, service.classifier.version)
    log.info("Annotate at %s/annotate; the queue is kept in %s", url, service.queue_worker.location)
    if greeting:
        note(greeting(url))


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files would let that many idle clients lock the others out."""
    with suppress(ImportError, ValueError):  # Windows has no such limit, and macOS refuses an unbounded one
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {settings.host}:{settings.port} ({error}). Choose another --port."
        ) from error
