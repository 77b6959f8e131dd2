import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from affineur.engine.cuda import thread


def test_every_caller_is_served_by_the_same_thread():
    with ThreadPoolExecutor(4) as callers:
        seen = set(callers.map(lambda _: thread.call(threading.current_thread), range(20)))
    assert [each.name for each in seen] == ["affineur-cuda"]


def test_what_a_failed_function_held_is_freed_in_that_thread():
    freed_in = []

    def fail():
        session = threading.Event()
        weakref.finalize(session, lambda: freed_in.append(threading.current_thread().name))
        raise ValueError("no room")

    with pytest.raises(ValueError, match="no room"):
        thread.call(fail)
    assert freed_in == ["affineur-cuda"]
