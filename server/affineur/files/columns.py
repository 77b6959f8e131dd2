"""Which columns hold the text, its pair, the label and the id."""

from dataclasses import dataclass

from affineur.console import note
from affineur.errors import InputError
from affineur.files import names
from affineur.files.names import fold, is_sentence, listing, obvious
from affineur.files.table import Table
from affineur.types import Columns

UNSPECIFIED = Columns()
_CONTAINERS = ("fields", "data", "responses")  # where Jira, Airtable, Label Studio and Argilla put a row's columns


@dataclass(frozen=True)
class ColumnFinder:
    """Chooses what the user asked for, or else what the model remembers, or else the obvious."""

    source: str
    table: Table
    asked: Columns
    remembered: Columns

    def text(self) -> tuple[str, ...]:
        if self.asked.text:
            return tuple(self._require(name, "--text-column") for name in self.asked.text)
        found = [self._recall(name, names.TEXT) for name in self.remembered.text]
        if found and all(found):
            return tuple(filter(None, found))
        if len(found) > 1:
            missing = [name for name, match in zip(self.remembered.text, found, strict=True) if not match]
            trained = f"has no column {listing(missing)}, and the model was trained on {listing(self.remembered.text)}"
            raise self._error(f"{trained} joined", "Name the ones to read with --text-column, once for each")
        if len(self.table.names) == 1 and any(map(is_sentence, self.table.first_row)):
            return (self.table.names[0],)
        remedy = "Name it with --text-column (and the labels, where needed, with --label-column)"
        return (self._single(self._obvious(self._headings(), names.TEXT), "text", remedy),)

    def pair(self) -> str | None:
        if self.asked.pair:
            return self._require(self.asked.pair, "--pair-column")
        found = obvious(self._headings(), names.PAIR)
        if self.remembered.pair:
            remedy = "The model was trained on pairs: name it with --pair-column"
            return self._match(self.remembered.pair) or self._single(found, "text_pair", remedy)
        return found[0] if found and not self.remembered.text else None

    def label(self, *, besides: tuple[str | None, ...]) -> str:
        if self.asked.label:
            return self._require(self.asked.label, "--label-column")
        free = [name for name in self._headings() if name not in besides]
        if {"probability", "margin", "top"} <= set(free):  # results as printed: their labels are predictions
            free = [name for name in free if name not in ("label", "labels")]
        recalled = self.remembered.label and self._recall(self.remembered.label, names.LABEL)
        if recalled and recalled in (*free, *self.table.nested):
            return recalled
        declared = [name for name in self.table.classes if name in free]
        found = list(self.table.label_names) or self._obvious(free, names.LABEL) or declared
        return self._single(found, "label", "Name it with --label-column (and the text with --text-column)")

    def id(self) -> str | None:
        found = obvious(self.table.names, names.ID)
        return found[0] if len(found) == 1 else None

    def group(self, name: str) -> list[str]:
        """Return a column with its repeats: Jira spreads comments and labels over columns of one name."""
        return [name, *(key for key, heading in self.table.layout.headings.items() if heading == name)]

    def _headings(self) -> list[str]:
        return [name for name in self.table.names if name not in self.table.layout.headings]

    def _obvious(self, headings: list[str], tiers: names.Tiers) -> list[str]:
        paths = (path.partition(".") for path in self.table.nested)
        inner = {f"{outer}.{name}": name for outer, _, name in paths if outer in _CONTAINERS}
        found = obvious(inner.values(), tiers)
        return obvious(headings, tiers) or [path for path, name in inner.items() if name in found]

    def _recall(self, name: str, tiers: names.Tiers) -> str | None:
        """Match a remembered name. `column 1` of a file with no header is not this file's unnamed index."""
        match = self._match(name)
        is_unnamed = self.table.layout.headings.get(match or "") == ""
        return None if is_unnamed and obvious(self._headings(), tiers) else match

    def _match(self, name: str) -> str | None:
        available = [*self.table.names, *self.table.nested]
        if name in available:
            return name
        similar = [other for other in available if fold(other) == fold(name)]
        return similar[0] if len(similar) == 1 else None

    def _require(self, name: str, option: str) -> str:
        if match := self._match(name):
            return match
        raise self._error(f"has no column {name!r}", f"Give one of them to {option}")

    def _single(self, found: list[str], role: str, remedy: str) -> str:
        if len(found) != 1:
            doubt = f": it could be any of {listing(found)}" if found else ""
            raise self._error(f"has no obvious {role} column{doubt}", remedy)
        if fold(found[0]) != fold(role):
            note(f"{self.source}: the {role} is read from the column {found[0]!r}.")
        return found[0]

    def _error(self, problem: str, remedy: str) -> InputError:
        if first_row := self.table.first_row:
            longest = self.table.names[first_row.index(max(first_row, key=len))]
            return InputError(
                f"{self.source} {problem}, and no known header: its first row is {listing(first_row)}. "
                f"If that row is data, name the columns by their place, as in --text-column {longest!r}, and likewise "
                "with --label-column. If it is a header, give its names to these options."
            )
        columns = listing([*self.table.names, *self.table.nested])
        return InputError(f"{self.source} {problem}. Its columns are {columns}. {remedy}.")
