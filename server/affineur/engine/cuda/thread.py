"""The one thread of the process that calls CUDA.

While a CUDA graph is being captured, an allocation or a release in any thread breaks the capture. And ONNX Runtime
replays a graph only in the thread that captured it. So every model is loaded, run and freed here.
"""

import atexit
import os
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue

_tasks: SimpleQueue[Callable[[], object]] = SimpleQueue()
_started_in: int | None = None  # the process, since a forked one has no such thread
_starting = threading.Lock()


def call[Value](function: Callable[[], Value]) -> Value:
    """Run a function in the CUDA thread, after those that came before it, and return its value or raise its error."""
    _start()
    future: Future[Value] = Future()
    post(partial(_resolve, future, function))
    return future.result()


def post(function: Callable[[], object]) -> None:
    """Queue a function that cannot fail, without waiting. It takes no lock, so the garbage collector may call this."""
    _tasks.put(function)


def _start() -> None:
    global _started_in
    with _starting:
        if _started_in != os.getpid():
            _started_in = os.getpid()
            threading.Thread(target=_serve, name="affineur-cuda", daemon=True).start()
            atexit.register(call, lambda: None)  # the interpreter must not end in the middle of a task


def _serve() -> None:
    while True:
        _tasks.get()()


def _resolve[Value](future: Future[Value], function: Callable[[], Value]) -> None:
    try:
        future.set_result(function())
    except BaseException as error:
        _forget_locals(error)
        future.set_exception(error)


def _forget_locals(error: BaseException | None) -> None:
    """A traceback keeps its functions' variables, so the thread that drops it would be the one to free a session."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
