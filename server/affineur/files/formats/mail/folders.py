"""Finding the mail under a folder, and the name that its owner knows each mail folder by."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from affineur.errors import InputError
from affineur.files.formats.mail.recognition import HEAD_BYTES, MBOX_SUFFIXES, Kind, mail_kind

_HIDDEN = re.compile(r"\..*|__MACOSX|.*\.mozmsgs")  # the last holds copies of the mail, for the desktop's search
_HOUSEKEEPING = re.compile(  # what mail programs keep beside the mail, which is not worth a note
    r".*\.(msf|plist|dat)|table_of_contents|dovecot.*|maildir(folder|size)|subscriptions|Thumbs\.db|desktop\.ini"
)
_MAILDIR_PARTS = ("cur", "new")
_MAILDIR_DELETED = re.compile(r"[:;!]2,[A-Z]*T")
_IMAP_LETTERS = re.compile(r"&([A-Za-z0-9+,]*)-")


@dataclass(frozen=True)
class MailFile:
    """A file of one message or of several.

    Attributes:
        name: Its path under the folder that was given.
        folder: The mail folder that holds it, or that it is. It is empty for a message at the top.
    """

    path: Path
    kind: Kind
    name: str
    folder: str


def find_mail(root: Path) -> Iterator[MailFile | Path]:
    """Yield each file of mail under a folder, in the order of their names, and the bare path of each other file."""
    for path in _files(root, above=()):
        relative = path.relative_to(root)
        if kind := _kind(path):
            folder = _folder_name(root, relative, kind)
            yield MailFile(path, kind, name=readable_name(relative.as_posix()), folder=folder)
        elif not _is_housekeeping(path):
            yield relative


def _files(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # a link that leads back up
        return
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208  a name takes less memory than a path
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}. Check its permissions.") from error
    for name in names:
        path = folder / name
        if _is_ignored(path):
            continue
        if path.is_dir():
            yield from _files(path, (*above, real))
        else:
            yield path


def _is_ignored(path: Path) -> bool:
    if path.name == "tmp":  # in a Maildir, messages that are still being written
        return _is_maildir(path.parent)
    if _HIDDEN.fullmatch(path.name):
        return not _is_maildir(path)  # a Maildir's sub-folders start with a dot
    return bool(_MAILDIR_DELETED.search(path.name))


def _is_housekeeping(path: Path) -> bool:
    is_empty = path.is_file() and not path.stat().st_size  # Thunderbird keeps such a file for an empty folder
    return is_empty or bool(_HOUSEKEEPING.fullmatch(path.name))


def _is_maildir(folder: Path) -> bool:
    return os.access(folder / "cur", os.F_OK)


def _is_in_maildir(path: Path) -> bool:
    return path.parent.name in _MAILDIR_PARTS and _is_maildir(path.parent.parent)


def _kind(path: Path) -> Kind | None:
    try:
        if not path.is_file():
            return None
        if _is_in_maildir(path):
            return "message"
        with path.open("rb") as binary:
            return mail_kind(str(path), path.suffix.lower(), binary.read(HEAD_BYTES))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error


def _folder_name(root: Path, relative: Path, kind: Kind) -> str:
    """`Colis/1.eml`, `Colis.mbox`, Apple Mail's `Colis.mbox/mbox` and `.INBOX.Colis/cur/1` are all in `Colis`."""
    if _is_in_maildir(root / relative):
        name = relative.parent.parent.name
        if name.startswith("."):
            name = _IMAP_LETTERS.sub(_imap_letters, name.rpartition(".")[2])
    elif kind == "mbox" and relative.name != "mbox":
        name = relative.name
    else:
        name = relative.parent.name
    stem, suffix = os.path.splitext(name)  # noqa: PTH122  the name may be empty
    return readable_name(stem if suffix.lower() in (*MBOX_SUFFIXES, ".sbd") else name)


def _imap_letters(match: re.Match[str]) -> str:
    """A mail server spells `é` as `&AOk-` in a folder's name, and `&` as `&-` (RFC 3501, 5.1.3)."""
    if not match[1]:
        return "&"
    return f"+{match[1].replace(',', '/')}-".encode().decode("utf-7", "replace")


def readable_name(name: str) -> str:
    """Return a file's name as valid Unicode, with the accents that macOS takes apart put together again."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))
