"""The labels that annotators choose from, and how an administrator changes them.

No answer is ever rewritten. A former name leads to its successor, wherever it turns up: in an answer, in the served
model, or in a training file. So a change is instant, and a merge can be undone.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from affineur.annotation.records import name_problem
from affineur.console import listing
from affineur.errors import ConflictError, InputError, NotFoundError
from affineur.files.labels import label_key

MAX_NAMES = 2000  # present and former


@dataclass(frozen=True)
class LabelList:
    """The present labels, the name that succeeded each former one, and whether a text may have several labels."""

    labels: list[str]
    successors: dict[str, str]
    multi_label: bool = False

    @property
    def names(self) -> list[str]:
        """Every name that is understood, the present ones last."""
        return [*self.successors, *self.labels]

    def current(self, name: str) -> str:
        """Return the present label that a name stands for. An unknown name stays as it is."""
        while name in self.successors:
            name = self.successors[name]
        return name

    def currents(self, names: Iterable[str]) -> list[str]:
        """Return the present labels that names stand for, sorted and each once."""
        return sorted(set(map(self.current, names)))

    def unknown(self, names: Iterable[str]) -> list[str]:
        """Return the names that stand for no label."""
        return [name for name in names if self.current(name) not in self.labels]

    def including(self, names: Iterable[str]) -> LabelList:
        """Return the list with a model's labels added. They are not checked, as a model's names cannot be changed."""
        return replace(self, labels=[*self.labels, *dict.fromkeys(self.unknown(names))])

    def add(self, label: str) -> LabelList:
        """Return the list with one more label. Like every change, making it twice is the same as making it once."""
        if label in self.labels:
            return self
        self._check_new(label, self.names)
        return replace(self, labels=[*self.labels, label])

    def rename(self, label: str, to: str) -> LabelList:
        """Return the list with a label under another name, in the same place. That may be one of its former names."""
        if label == to or self.successors.get(label) == to:
            self._require(to)
            return self
        self._require(label)
        self._check_new(to, [name for name in self.names if self.current(name) != label])
        labels = [to if each == label else each for each in self.labels]
        return replace(self, labels=labels, successors=self._successors_without(to) | {label: to})

    def merge(self, label: str, into: str) -> LabelList:
        """Return the list without a label, whose answers then count as those of `into`."""
        self._require(into)
        if self.current(label) == into:
            return self
        self._require(label)
        labels = [each for each in self.labels if each != label]
        return replace(self, labels=labels, successors=self.successors | {label: into})

    def restore(self, label: str) -> LabelList:
        """Return the list with a former name as a label again, with the answers that were given under it."""
        if label not in self.successors:
            self._require(label)
            return self
        self._check_new(label, self.labels)
        return replace(self, labels=[*self.labels, label], successors=self._successors_without(label))

    def with_task(self, *, multi_label: bool) -> LabelList:
        """Return the list for a task in which a text may have several labels, or has exactly one."""
        return replace(self, multi_label=multi_label)

    def _successors_without(self, former: str) -> dict[str, str]:
        return {name: successor for name, successor in self.successors.items() if name != former}

    def _require(self, label: str) -> None:
        if label not in self.labels:
            present = f"Its labels are {listing(self.labels)}." if self.labels else "Serve a bundle first, or add some."
            raise NotFoundError(f"The queue has no label {listing([label])}. {present}")

    def _check_new(self, label: str, taken: Iterable[str]) -> None:
        if problem := name_problem(label):
            raise InputError(f"A label {problem}.")
        if label != label.strip():
            raise InputError("A label must not start or end with a space.")
        if len(self.names) >= MAX_NAMES:
            raise ConflictError(f"A queue has at most {MAX_NAMES:,} labels, former names included.")
        # Files are read without regard to case, so two names that differ only by it could not be told apart.
        for name in taken:
            if label_key(name) != label_key(label):
                continue
            if name in self.labels:
                raise ConflictError(f"The label {name!r} exists. Choose another name, or merge into it.")
            raise ConflictError(f"{name!r} now stands for {self.current(name)!r}. Choose another name, or restore it.")
