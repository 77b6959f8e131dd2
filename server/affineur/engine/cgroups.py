"""The CPU quotas of Linux's control groups, which containers and systemd's `CPUQuota` set."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROCESS = Path("/proc/self")
QUOTA_FILES = {"cgroup2": ["cpu.max"], "cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}  # by file system


def cpu_quotas() -> Iterator[int]:
    """Yield, in whole cores, the quota of this process's group and of each group above it. All of them apply."""
    for file_system, folder in _folders():
        with suppress(OSError, ValueError):  # no such file, or a quota of "max"
            content = " ".join((folder / name).read_text() for name in QUOTA_FILES[file_system])
            quota, period = map(int, content.split())
            if quota > 0:
                yield math.ceil(quota / period)


def _folders() -> Iterator[tuple[str, Path]]:
    """Yield the folders of those groups, as far up as they are mounted, with their file system."""
    groups = _groups()
    for line in _lines("mountinfo"):
        mount, _, source = line.partition(" - ")
        file_system = source.partition(" ")[0]
        if file_system not in groups:
            continue
        root, mount_point = (Path(_unescape(field)) for field in mount.split(" ")[3:5])
        yield file_system, mount_point
        for group in (groups[file_system], *groups[file_system].parents):
            if root in group.parents:  # a container's mount may start at its own group
                yield file_system, mount_point / group.relative_to(root)


def _groups() -> dict[str, Path]:
    """Return this process's group in v2's one hierarchy, and in the hierarchy of v1's `cpu` controller."""
    groups = {}
    for line in _lines("cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = Path(group)
        elif "cpu" in controllers.split(","):
            groups["cgroup"] = Path(group)
    return groups


def _lines(name: str) -> list[str]:
    try:
        return [os.fsdecode(line) for line in (PROCESS / name).read_bytes().splitlines()]
    except OSError:  # not Linux
        return []


def _unescape(field: str) -> str:
    """The table of mounts writes spaces and backslashes in octal, and systemd's names often hold a backslash."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
