"""What CSV files and worksheets share: a header somewhere near the top, then rows of cells."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from affineur.console import note
from affineur.errors import InputError
from affineur.files.names import fold, is_sentence
from affineur.files.table import Cells, as_text

HEAD_ROWS = 50  # searched for the header
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Header:
    position: int  # rows above it
    headings: list[str]
    known: int  # how many headings are usual names, or names that the user gave
    regularity: float  # the share of the rows below that have as many cells
    first_row: tuple[str, ...] = ()  # of a table with no known header, whose columns are numbered

    def note_titles(self, source: str) -> None:
        if self.position > 0 and self.headings:
            note(f"{source}: the header is row {self.position + 1}, and what is above it is skipped.")


def find_header(head: Sequence[Sequence[Any]], known: Collection[str]) -> Header:
    """Tell the header from the titles above it, by the names that it holds, or else by its width."""
    rows = [[as_text(cell).strip() for cell in row] for row in head]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        return Header(len(rows), [], 0, 0.0)
    position, most, widest = 0, 0, 0
    for index, row in enumerate(rows):
        found = set(map(_heading_key, row)).intersection(known)
        # A ticket may read "question", so a row no wider than those above it needs more than that to be the header.
        plainly = len(found) > 1 or bool(found & {"text", "texte"}) or not filled[index - 1]
        if len(found) > most and (filled[index] > widest or (most == 0 and plainly)):
            position, most = index, len(found)
        widest = max(widest, filled[index])
    if most == 1 and _is_ticket(rows[position], rows[position + 1 :], known):
        most = 0
    if most == 0:
        usual = Counter(len(row) for row in reversed(rows) if any(row)).most_common(1)[0][0]
        top = next(at for at, count in enumerate(filled) if count)
        position = next((at for at, row in enumerate(rows) if len(row) >= usual and filled[at] >= min(usual, 2)), top)
    below = [len(row) == len(rows[position]) for row in rows[position + 1 :] if any(row)]
    return Header(position, rows[position], most, sum(below) / max(len(below), 1))


def _heading_key(cell: str) -> str:
    return (fold(cell) if len(cell) < _LONGEST_NAME else "") or cell


def _is_ticket(row: list[str], below: list[list[str]], known: Collection[str]) -> bool:
    """Tell whether a row's one known name is a label such as `question`: it is beside a sentence, and comes again."""
    place = next(at for at, cell in enumerate(row) if _heading_key(cell) in known)
    comes_again = any(other != row and other[place : place + 1] == [row[place]] for other in below)
    return comes_again and any(map(is_sentence, row[:place] + row[place + 1 :]))


def with_numbered_columns(header: Header, head: Sequence[Sequence[Any]]) -> Header:
    """Give up a header that has no known name: it may be the first ticket. Naming one of its cells makes it known."""
    if header.known or not header.headings:
        return header
    numbered = [f"column {place}" for place in range(1, max(map(len, head)) + 1)]
    return Header(-1, numbered, 0, header.regularity, tuple(header.headings))


def unique_names(headings: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Name every column, as `Comment`, `Comment (2)` or `column 3`; also return the headings that this replaced."""
    names: list[str] = []
    taken, seen = set(headings), Counter[str]()
    for place, heading in enumerate(headings, 1):
        name = stem = heading or f"column {place}"
        seen[stem] += 1
        if seen[stem] > 1 or not heading:
            number = max(seen[stem], 2)
            while name in taken:
                name, number = f"{stem} ({number})", number + 1
        taken.add(name)
        names.append(name)
    return names, {name: heading for name, heading in zip(names, headings, strict=True) if name != heading}


def grid_records(
    rows: Iterable[tuple[int, list[Any]]], header: Header, where: str, remedy: str
) -> Iterator[tuple[int, Cells]]:
    """Name the cells of the rows under a header, skipping empty rows and the repeated header of joined exports."""
    names, _ = unique_names(header.headings)
    width = len(names)
    for number, row in rows:
        if not row or (width > 1 and (_repeats(header, row) or not any(map(_filled, row)))):
            continue
        if len(row) != width:
            if any(map(_filled, row[width:])):
                raise InputError(f"{where} {number} has {len(row)} cells, but the header has {width}. {remedy}")
            row = row[:width] + [""] * (width - len(row))
        yield number, dict(zip(names, row, strict=True))


def _repeats(header: Header, row: list[Any]) -> bool:
    """The first cell of a second export may start with its byte-order mark."""
    headings = header.headings
    return row[-1] == headings[-1] and row[1:] == headings[1:] and fold(as_text(row[0])) == fold(headings[0])


def _filled(cell: Any) -> bool:
    return cell != "" and not (isinstance(cell, str) and cell.isspace())
