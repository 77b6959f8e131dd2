"""Where the queue is, and its limits. The server's start-up imports this, so it must not import SQLAlchemy."""

import re
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path

from affineur.errors import InputError

DEFAULT_CAPACITY = 200_000  # unlabelled texts
DEFAULT_LEASE_SECONDS = 900.0
LEADER_SECONDS = 15.0  # after which another replica takes over the background work of a silent one
AUDIT_SHARE = 0.1  # of the texts handed out, and at most of the traffic
MAX_LEASE = 100  # texts a request
MAX_CHARACTERS = 500_000  # of a text: a long thread in HTML takes a few hundred thousand
MAX_NAME = 200  # characters of an id, an annotator or a queue's name
MAX_METADATA = 10_000  # characters of JSON
POSTGRESQL_SCHEMES = ("postgres", "postgresql", "postgresql+psycopg")


@dataclass(frozen=True)
class QueueOptions:
    """A server's settings for its queue."""

    db: str | None = None  # a URL, or the path of an SQLite file
    name: str | None = None  # by default, the queue that the bundle joins by descent
    capacity: int | None = None  # by default, what the queue already has
    lease_seconds: float = DEFAULT_LEASE_SECONDS
    collect: bool = False  # whether live traffic feeds the pool


def data_folder() -> Path:
    """Return where Affineur keeps this user's data, such as the default database."""
    return user_data_path("affineur")


def locate(db: str | None) -> Path | str:
    """Return the absolute path of an SQLite file, or the URL of a PostgreSQL database."""
    if not db:
        return (data_folder() / "queue.db").resolve()
    scheme, is_url, rest = db.partition("://")
    if is_url and scheme in POSTGRESQL_SCHEMES:
        return f"postgresql+psycopg://{rest}"
    path = db.removeprefix("sqlite:///")
    if "://" in path or path in ("", ":memory:"):
        raise InputError("--db takes the path of a file, sqlite:///PATH, or postgresql://USER:PASSWORD@HOST/DATABASE.")
    return Path(path).expanduser().resolve()


def display_name(location: Path | str) -> str:
    """Name a database without its credentials, which a URL holds before the host or among its parameters."""
    if isinstance(location, Path):
        return str(location)
    address = location.partition("://")[2]
    address = re.sub(r"[?&]password=.*", "", address)
    address = address.rpartition("@")[2]
    address = address.partition("?")[0]
    return f"postgresql://{address}"
