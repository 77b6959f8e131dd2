"""Finding the header of a grid of cells, such as a CSV file or a worksheet, and naming the cells under it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from affineur.console import note, plural
from affineur.errors import InputError
from affineur.files.names import fold, is_sentence
from affineur.files.table import Records, as_text

HEAD_ROWS = 50  # searched for the header
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Header:
    """The row of a grid that names its columns.

    Attributes:
        position: How many rows are above it. It is -1 if the grid has no header.
        headings: Its cells. There are none in an empty grid.
        known: How many headings are usual names, or names that the user gave.
        regularity: The share of the rows below that have as many cells.
        first_row: In a grid with no header, whose columns are numbered, the row that might have been one.
    """

    position: int
    headings: list[str]
    known: int = 0
    regularity: float = 0.0
    first_row: tuple[str, ...] = ()

    def note_titles(self, file_name: str) -> None:
        """Tell the user if rows above the header are skipped."""
        if self.position > 0 and self.headings:
            note(f"{file_name}: the header is row {self.position + 1}, and what is above it is skipped.")


def find_header(head: Sequence[Sequence[Any]], known: Collection[str]) -> Header:
    """Tell the header from the titles above it, by the `known` names that it holds, or else by its width."""
    rows = [[as_text(cell).strip() for cell in row] for row in head]
    if not any(map(any, rows)):
        return Header(len(rows), [])
    position, known_count = _row_with_most_names(rows, known)
    if known_count == 1 and _is_ticket(rows[position], rows[position + 1 :], known):
        known_count = 0
    if known_count == 0:
        position = _first_full_row(rows)
    as_wide = [len(row) == len(rows[position]) for row in rows[position + 1 :] if any(row)]
    return Header(position, rows[position], known=known_count, regularity=sum(as_wide) / max(len(as_wide), 1))


def _row_with_most_names(rows: list[list[str]], known: Collection[str]) -> tuple[int, int]:
    """Return the position of the row that holds the most known names, and how many it holds."""
    filled = [sum(map(bool, row)) for row in rows]
    position = most = widest = 0
    for index, row in enumerate(rows):
        found = set(map(_heading_key, row)).intersection(known)
        # A ticket may read "question", so a row no wider than those above it needs more than that to be the header.
        is_unmistakable = len(found) > 1 or bool(found & {"text", "texte"}) or not filled[index - 1]
        if len(found) > most and (filled[index] > widest or (most == 0 and is_unmistakable)):
            position = index
            most = len(found)
        widest = max(widest, filled[index])
    return position, most


def _first_full_row(rows: list[list[str]]) -> int:
    """Return the position of the first row that is as wide as most others, or else of the first that is not empty."""
    used = [position for position, row in enumerate(rows) if any(row)]
    widths = Counter(len(rows[position]) for position in reversed(used))  # in a tie, the later rows win
    usual_width = widths.most_common(1)[0][0]
    for position in used:
        row = rows[position]
        if len(row) >= usual_width and sum(map(bool, row)) >= min(usual_width, 2):
            return position
    return used[0]


def _heading_key(cell: str) -> str:
    return (fold(cell) if len(cell) < _LONGEST_NAME else "") or cell


def _is_ticket(row: list[str], below: list[list[str]], known: Collection[str]) -> bool:
    """Tell whether a row's one known name is a label such as `question`: it is beside a sentence, and comes again."""
    column = next(column for column, cell in enumerate(row) if _heading_key(cell) in known)
    comes_again = any(other != row and other[column : column + 1] == [row[column]] for other in below)
    return comes_again and any(map(is_sentence, row[:column] + row[column + 1 :]))


def with_numbered_columns(header: Header, head: Sequence[Sequence[Any]]) -> Header:
    """Give up a header that has no known name: it may be the first ticket. Naming one of its cells makes it known."""
    if header.known or not header.headings:
        return header
    width = max(map(len, head))
    numbered = [f"column {number}" for number in range(1, width + 1)]
    return Header(-1, numbered, regularity=header.regularity, first_row=tuple(header.headings))


def unique_names(headings: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Name every column, as `Comment`, `Comment (2)` or `column 3`; also return the headings that this replaced."""
    names: list[str] = []
    taken = set(headings)
    seen = Counter[str]()
    for column, heading in enumerate(headings, 1):
        name = stem = heading or f"column {column}"
        seen[stem] += 1
        if seen[stem] > 1 or not heading:
            number = max(seen[stem], 2)
            while name in taken:
                name = f"{stem} ({number})"
                number += 1
        taken.add(name)
        names.append(name)
    return names, {name: heading for name, heading in zip(names, headings, strict=True) if name != heading}


def named_cells(rows: Iterable[tuple[int, list[Any]]], header: Header, where: str, remedy: str) -> Records:
    """Name the cells of the numbered rows under a header, skipping empty rows and repeats of the header.

    A row with too many cells is an error. Its message starts with `where`, as in "t.csv, line", and ends with `remedy`.
    """
    names, _ = unique_names(header.headings)
    for number, row in data_rows(rows, header, where, remedy):
        yield number, dict(zip(names, row, strict=True))


def data_rows(
    rows: Iterable[tuple[int, list[Any]]], header: Header, where: str, remedy: str
) -> Iterator[tuple[int, list[Any]]]:
    """Yield the rows that `named_cells` names, each as wide as the header. This is the quicker way to count them."""
    width = len(header.headings)
    for number, row in rows:
        if not row or (width > 1 and (_repeats(header, row) or not any(map(_filled, row)))):
            continue
        if len(row) != width:
            if any(map(_filled, row[width:])):
                cells = plural(len(row), "cell")
                raise InputError(f"{where} {number} has {cells}, but the header has {width}. {remedy}")
            row = row[:width] + [""] * (width - len(row))
        yield number, row


def _repeats(header: Header, row: list[Any]) -> bool:
    """Tell whether a row is the header again, as in joined exports. Its first cell may start with a byte-order mark."""
    headings = header.headings
    return row[-1] == headings[-1] and row[1:] == headings[1:] and fold(as_text(row[0])) == fold(headings[0])


def _filled(cell: Any) -> bool:
    return cell != "" and not (isinstance(cell, str) and cell.isspace())
