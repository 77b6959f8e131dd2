"""Giving freed memory back to the system."""

import ctypes
import platform


def trim_heap() -> None:
    """Return freed memory to the system. glibc would keep it for the thread that freed it, perhaps for good."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))
