"""All the texts that a build learns from."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from affineur.errors import InputError
from affineur.tasks import Task
from affineur.text.cleaning import cleaned
from affineur.types import Examples, Floats, Ints, Text, characters, duplicate_key
from affineur_export.build.folds import Fold
from affineur_export.data import CHECKING_TEXTS
from affineur_export.training.dressing import dress
from affineur_export.training.steps import targets_of

DRESSED_SHARE = 0.25  # of the labelled rows get a copy that is dressed as an e-mail
MOST_READ = 8000  # unlabelled texts
MOST_READ_CHARACTERS = 1_500_000
READ_CHARACTERS = 2500  # of one text, at most: about a window


@dataclass(frozen=True)
class Rows:
    """The labelled texts, then the labels' names, then dressed copies of labelled texts, then unlabelled texts.

    Attributes:
        texts: All of them, as the model reads them.
        targets: The probabilities to learn, for all but the unlabelled texts.
        truth: The labelled texts' labels, as `Task.encode` gives them.
        names: The rows of the labels' names.
        originals: For each dressed copy, the row of its labelled text.
    """

    texts: list[Text]
    targets: Floats
    truth: Ints
    names: Ints
    originals: Ints

    @classmethod
    def of(
        cls,
        task: Task,
        examples: Examples,
        folds: list[Fold],
        unlabelled: list[Text],
        none_label: str | None,
        cleaning: int,
        rng: np.random.Generator,
    ) -> Self:
        """Clean the texts, and add the others. `unlabelled` comes from `to_read`."""
        labelled = [cleaned(text, cleaning) for text in examples.texts]
        truth = task.encode(examples.labels, none_label)
        names = _names_in_words(task.labels) if isinstance(labelled[0], str) else {}
        drawn = rng.permutation(len(labelled))[: round(DRESSED_SHARE * len(labelled)) if cleaning else 0]
        # A dressed copy may quote another of its group, which is then left out of the same fold.
        groups = [np.setdiff1d(drawn, fold.training) for fold in folds]
        groups.append(np.setdiff1d(drawn, np.concatenate(groups)))
        originals = np.concatenate(groups)
        dressed = [text for group in groups for text in dress([labelled[row] for row in group], rng)]
        all_truth = np.concatenate([truth, task.encode([(label,) for label in names]), truth[originals]])
        return cls(
            texts=[*labelled, *names.values(), *dressed, *unlabelled],
            targets=targets_of(task, all_truth),
            truth=truth,
            names=len(labelled) + np.arange(len(names)),
            originals=originals,
        )

    @property
    def unlabelled(self) -> Ints:
        """The rows of the unlabelled texts."""
        return np.arange(len(self.targets), len(self.texts))

    def dressed(self, labelled: Ints) -> Ints:
        """Return the rows of the dressed copies of these labelled rows."""
        return len(self.truth) + len(self.names) + np.flatnonzero(np.isin(self.originals, labelled))

    def with_additions(self, labelled: Ints) -> Ints:
        """Return these labelled rows, the labels' names, and the dressed copies of these rows."""
        return np.concatenate([labelled, self.names, self.dressed(labelled)])


def to_read(unlabelled: list[Text], examples: Examples, cleaning: int, rng: np.random.Generator) -> list[Text]:
    """Draw the unlabelled texts that training reads: cleaned, distinct, and no copies of labelled ones.

    Some are left for export, which certifies the student on texts that the model has never read.
    """
    if unlabelled and {type(text) for text in unlabelled}.isdisjoint(map(type, examples.texts)):
        raise InputError("The labelled texts are pairs and the unlabelled ones are not, or the other way round.")
    labelled = {duplicate_key(cleaned(text, cleaning)) for text in examples.texts}
    distinct: dict[str, Text] = {}
    for index in rng.permutation(len(unlabelled)):
        text = cleaned(unlabelled[index], cleaning)
        if duplicate_key(text) not in labelled:
            distinct[duplicate_key(text)] = text
        if len(distinct) == MOST_READ + CHECKING_TEXTS:
            break
    texts = list(distinct.values())[min(CHECKING_TEXTS, len(distinct) // 2) :]
    sizes = np.minimum([characters(text) for text in texts], READ_CHARACTERS)
    return texts[: sizes.cumsum().searchsorted(MOST_READ_CHARACTERS)]


def _names_in_words(labels: list[str]) -> dict[str, str]:
    """Return the labels that say something, such as `card_not_working`, with their words."""
    words = {label: " ".join(re.findall(r"[^\W\d_]+", label)) for label in labels}
    shared = list(words.values())  # `LABEL_1` and `LABEL_2` say the same
    return {label: text for label, text in words.items() if len(text) > 2 and shared.count(text) == 1}
