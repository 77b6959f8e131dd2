"""Which columns hold the text, its pair, the label and the id."""

from collections.abc import Collection
from dataclasses import dataclass

from affineur.console import listing, note
from affineur.errors import InputError
from affineur.files import names
from affineur.files.names import best_matches, fold, is_sentence
from affineur.files.subject import BODY, SUBJECT, arrangement
from affineur.files.table import Table
from affineur.types import Columns

UNSPECIFIED = Columns()
_CONTAINERS = ("fields", "data", "responses")  # where Jira, Airtable, Label Studio and Argilla put a row's columns


@dataclass(frozen=True)
class ColumnFinder:
    """Chooses the columns that the user `asked` for, or else those that the model `remembered`, or else usual names.

    Where a column is needed and none fits, an `InputError` lists the file's columns and the option to give.
    """

    file_name: str
    table: Table
    asked: Columns
    remembered: Columns

    def text_and_pair(self) -> Columns:
        """Return the columns that make a row's text. Mail gives its subject and body, whatever the model remembers."""
        if not self.table.is_mail or self.asked.text:
            text, pair = self._text(), self._pair()
            if pair in text and not self.asked.text:
                raise self._error("has only the second text of each pair", "Name the first with --text-column")
            return Columns(text, pair)
        if not self.asked.pair:
            return arrangement(self.remembered)
        pair = self._require(self.asked.pair, "--pair-column")
        return Columns(tuple(name for name in (SUBJECT, BODY) if name != pair), pair)

    def label(self, *, besides: Collection[str | None]) -> str:
        """Return the column of the labels. Unless the user asks for it, it is none of `besides`."""
        if self.asked.label:
            return self._require(self.asked.label, "--label-column")
        if self.table.is_mail:
            return self.table.label_names[0]
        free = [name for name in self._headings() if name not in besides]
        if {"probability", "margin", "top"} <= set(free):  # results as printed: their labels are predictions
            free = [name for name in free if name not in ("label", "labels")]
        recalled = self.remembered.label and self._recall(self.remembered.label, names.LABEL)
        if recalled and recalled in (*free, *self.table.nested):
            return recalled
        with_classes = [name for name in self.table.classes if name in free]
        found = list(self.table.label_names) or self._usual(free, names.LABEL) or with_classes
        return self._only(found, "label", "Name it with --label-column (and the text with --text-column)")

    def id(self) -> str | None:
        """Return the column of the ids, if exactly one has a usual name."""
        found = best_matches(self.table.names, names.ID)
        return found[0] if len(found) == 1 else None

    def with_repeats(self, name: str) -> list[str]:
        """Return a column, and the later ones that have its heading: Jira spreads comments and labels that way."""
        return [name, *(other for other, heading in self.table.layout.headings.items() if heading == name)]

    def _text(self) -> tuple[str, ...]:
        """Return the column of the texts, or the several that are to be joined."""
        if self.asked.text:
            return tuple(self._require(name, "--text-column") for name in self.asked.text)
        trained_on = self.remembered.text
        found = [self._recall(name, names.TEXT) for name in trained_on]
        if found and all(found):
            return tuple(filter(None, found))
        if len(trained_on) > 1:
            missing = [name for name, match in zip(trained_on, found, strict=True) if not match]
            problem = f"has no column {listing(missing)}, and the model was trained on {listing(trained_on)} joined"
            raise self._error(problem, "Name the ones to read with --text-column, once for each")
        if len(self.table.names) == 1 and any(map(is_sentence, self.table.first_row)):
            return (self.table.names[0],)
        remedy = "Name it with --text-column (and the labels, where needed, with --label-column)"
        return (self._only(self._usual(self._headings(), names.TEXT), "text", remedy),)

    def _pair(self) -> str | None:
        """Return the column of each pair's second text, if any. A model trained on single texts is given none."""
        if self.asked.pair:
            return self._require(self.asked.pair, "--pair-column")
        found = best_matches(self._headings(), names.PAIR)
        if self.remembered.pair:
            remedy = "The model was trained on pairs: name it with --pair-column"
            return self._match(self.remembered.pair) or self._only(found, "text_pair", remedy)
        return found[0] if found and not self.remembered.text else None

    def _headings(self) -> list[str]:
        """Return the columns whose name is their own heading, which leaves out repeats and unnamed ones."""
        return [name for name in self.table.names if name not in self.table.layout.headings]

    def _usual(self, headings: list[str], tiers: names.Tiers) -> list[str]:
        """Return the headings that have a usual name, or else the fields of a container that have one."""
        if found := best_matches(headings, tiers):
            return found
        field_names = {}
        for path in self.table.nested:
            outer, _, inner = path.partition(".")
            if outer in _CONTAINERS:
                field_names[path] = inner
        found = best_matches(field_names.values(), tiers)
        return [path for path, name in field_names.items() if name in found]

    def _recall(self, name: str, tiers: names.Tiers) -> str | None:
        """Match a remembered name. `column 1` of a file with no header is not this file's unnamed index."""
        match = self._match(name)
        is_unnamed = self.table.layout.headings.get(match or "") == ""
        return None if is_unnamed and best_matches(self._headings(), tiers) else match

    def _match(self, name: str) -> str | None:
        """Return the column of this name, or else the only one that differs from it by case, accents or punctuation."""
        available = self.table.all_names
        if name in available:
            return name
        similar = [other for other in available if fold(other) == fold(name)]
        return similar[0] if len(similar) == 1 else None

    def _require(self, name: str, option: str) -> str:
        if match := self._match(name):
            return match
        raise self._error(f"has no column {name!r}", f"Give one of them to {option}")

    def _only(self, found: list[str], role: str, remedy: str) -> str:
        """Return the one candidate for a role. A note names it, unless it has the role's own name."""
        if len(found) != 1:
            candidates = f": it could be any of {listing(found)}" if found else ""
            raise self._error(f"has no obvious {role} column{candidates}", remedy)
        if fold(found[0]) != fold(role):
            note(f"{self.file_name}: the {role} is read from the column {found[0]!r}.")
        return found[0]

    def _error(self, problem: str, remedy: str) -> InputError:
        first_row = self.table.first_row
        if not first_row:
            return InputError(f"{self.file_name} {problem}. Its columns are {listing(self.table.all_names)}. {remedy}.")
        longest_cell = max(first_row, key=len)
        likely_text = self.table.names[first_row.index(longest_cell)]
        return InputError(
            f"{self.file_name} {problem}, and no known header: its first row is {listing(first_row)}. "
            f"If that row is data, name the columns by their place, as in --text-column {likely_text!r}, and likewise "
            "with --label-column. If it is a header, give its names to these options."
        )
