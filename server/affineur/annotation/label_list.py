"""The labels that annotators choose from, and how an administrator changes them.

No answer is ever rewritten. A former name leads to its successor, wherever it turns up: in an answer, in the served
model, or in a training file. So a change is instant, and a merge can be undone.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from affineur.annotation.records import name_fault
from affineur.errors import ConflictError, InputError, NotFoundError
from affineur.files.labels import label_key
from affineur.files.names import listing

MAX_NAMES = 2000  # present and former


@dataclass(frozen=True)
class LabelList:
    labels: list[str]
    successors: dict[str, str]  # of the names that were renamed or merged

    @property
    def names(self) -> list[str]:
        """Every name that is understood, the present ones last."""
        return [*self.successors, *self.labels]

    def current(self, name: str) -> str:
        while name in self.successors:
            name = self.successors[name]
        return name

    def currents(self, names: Iterable[str]) -> list[str]:
        return sorted(set(map(self.current, names)))

    def add(self, label: str) -> "LabelList":
        if label in self.labels:
            return self
        self._require_free(label)
        return LabelList([*self.labels, label], self.successors)

    def rename(self, label: str, to: str) -> "LabelList":
        if label == to or self.successors.get(label) == to:
            self._require(to)
            return self
        self._require(label)
        self._require_free(to, besides=label)
        successors = {name: after for name, after in self.successors.items() if name != to} | {label: to}
        return LabelList([to if each == label else each for each in self.labels], successors)

    def merge(self, label: str, into: str) -> "LabelList":
        self._require(into)
        if self.current(label) == into:
            return self
        self._require(label)
        return LabelList([each for each in self.labels if each != label], self.successors | {label: into})

    def restore(self, label: str) -> "LabelList":
        """Make a former name a label again, with the answers that were given under it."""
        if label not in self.successors:
            self._require(label)
            return self
        self._require_free(label, names=self.labels)
        successors = {name: after for name, after in self.successors.items() if name != label}
        return LabelList([*self.labels, label], successors)

    def _require(self, label: str) -> None:
        if label not in self.labels:
            raise NotFoundError(f"The queue has no label {listing([label])}. Its labels are {listing(self.labels)}.")

    def _require_free(self, label: str, besides: str | None = None, names: list[str] | None = None) -> None:
        if fault := name_fault(label) or (label != label.strip() and "must not start or end with a space"):
            raise InputError(f"A label {fault}.")
        if len(self.names) >= MAX_NAMES:
            raise ConflictError(f"A queue has at most {MAX_NAMES:,} labels, former names included.")
        # Files are read without regard to case, so two names that differ only by it could not be told apart.
        for name in names or self.names:
            if label_key(name) == label_key(label) and self.current(name) != besides:
                if name in self.labels:
                    raise ConflictError(f"The label {name!r} exists. Choose another name, or merge into it.")
                raise ConflictError(f"{name!r} now stands for {self.current(name)!r}. Choose another, or restore it.")
