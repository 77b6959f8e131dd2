"""Mail: a message, an mbox, or a folder of them, as a table with a row for each message.

recognition    which files are mail
folders, mbox  where each message is
message        its headers and its body (with `decoding`)
"""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from affineur.console import note, plural
from affineur.errors import InputError
from affineur.files.formats.mail import mbox
from affineur.files.formats.mail.folders import MailFile, find_mail, readable_name
from affineur.files.formats.mail.message import FIELDS, MAX_BYTES, read_fields
from affineur.files.formats.mail.recognition import Kind
from affineur.files.input_file import InputFile
from affineur.files.subject import BODY
from affineur.files.table import BrokenRecord, Cells, Layout, Table

_COLUMNS = list(dict.fromkeys(["id", "file", "folder", *FIELDS]))


def read_mail_file(file: InputFile, kind: Kind) -> Table:
    """Return the table of one message, or of one mbox."""
    path = Path(file.name)
    mail_file = MailFile(path, kind, name=readable_name(path.name), folder="")
    total = _count(file.binary, kind)
    return _table(_rows(file.binary, mail_file), total)


def read_mail_folder(root: Path) -> Table:
    """Return the table of all the mail under a folder. A note counts its other files."""
    total = 0
    others = 0
    first_other = None
    for found in find_mail(root):
        if isinstance(found, MailFile):
            total += _count_in_file(found)
        else:
            others += 1
            first_other = first_other or found
    if not total:
        raise InputError(f"{root} is a folder with no mail. Give a file, or a folder of .eml or mbox files.")
    if others:
        note(f"{root}: left out {plural(others, 'file')} with no mail, such as {first_other}.")
    files = (found for found in find_mail(root) if isinstance(found, MailFile))
    return _table((row for file in files for row in _rows_of_file(file)), total)


def _table(rows: Iterator[Cells], total: int) -> Table:
    return Table(
        _COLUMNS,
        enumerate(rows, 1),
        total=total,
        unit="message",
        layout=Layout(may_cut=(BODY,)),
        label_names=("folder",),
        is_mail=True,
    )


def _count_in_file(file: MailFile) -> int:
    if file.kind == "message":
        return 1
    try:
        with file.path.open("rb") as binary:
            return _count(binary, file.kind)
    except OSError:
        return 1  # the row that will say why


def _count(binary: BinaryIO, kind: Kind) -> int:
    binary.seek(0)
    return mbox.count(binary) if kind == "mbox" else 1


def _rows_of_file(file: MailFile) -> Iterator[Cells]:
    """A mail program may move a file meanwhile, so one that cannot be read is only one row's error."""
    try:
        with file.path.open("rb") as binary:
            yield from _rows(binary, file)
    except OSError as error:
        yield BrokenRecord(_blank_row(file), problem=f"the file cannot be read ({error.strerror})")


def _rows(binary: BinaryIO, file: MailFile) -> Iterator[Cells]:
    binary.seek(0)
    messages = mbox.messages(binary, MAX_BYTES) if file.kind == "mbox" else [binary.read(MAX_BYTES + 1)]
    for raw in messages:
        fields, problem = read_fields(raw)
        cells = _blank_row(file) | fields
        yield BrokenRecord(cells, problem=problem) if problem else cells


def _blank_row(file: MailFile) -> dict[str, str]:
    return dict.fromkeys(_COLUMNS, "") | {"file": file.name, "folder": file.folder}
