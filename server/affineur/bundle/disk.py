"""Two things that a safe replacement needs from the operating system, and that the standard library lacks."""

import ctypes
import errno
import os
import sys
from pathlib import Path

AT_FDCWD = -100  # Linux: a relative path starts at the working directory
SWAP = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS
UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


def exchange(first: Path, second: Path) -> bool:
    """Give each of two paths the other's name, in one step. Return False where that cannot be done: NFS, Windows."""
    if sys.platform == "win32":
        return False
    libc = ctypes.CDLL(None, use_errno=True)
    if hasattr(libc, "renameat2"):
        status = libc.renameat2(AT_FDCWD, bytes(first), AT_FDCWD, bytes(second), SWAP)
    elif hasattr(libc, "renamex_np"):
        status = libc.renamex_np(bytes(first), bytes(second), SWAP)
    else:
        return False
    code = ctypes.get_errno()
    if status and code not in UNSUPPORTED:
        raise OSError(code, os.strerror(code), str(second))
    return not status


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, would survive a power cut."""
    windows = sys.platform == "win32"  # it cannot open a folder, and syncs only what is open for writing
    if windows and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
