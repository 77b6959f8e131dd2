"""The texts of an export, each with its use."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from affineur.bundle import Manifest
from affineur.errors import InputError
from affineur.evaluation.held_out import among, read_labelled, unseen, where
from affineur.files.off_topic import read_texts_by_topic
from affineur.text.cleaning import cleaned
from affineur.types import Columns, Examples, Text, duplicate_key
from affineur_export.checkpoint.history import TrainingRecord
from affineur_export.novelty.fit import MIN_TEXTS as MIN_FAMILIAR_TEXTS
from affineur_export.verify.precision import MIN_INT8_TEXTS

CHECKING_TEXTS = 2000  # if the labelled rows are fewer, unlabelled texts make up the number


@dataclass(frozen=True)
class FittingData:
    """What the graphs are fitted and checked on, as the model will read it."""

    labelled: Examples  # held out, and on topic
    unseen: list[Text]  # held out too, but with no label
    texts: list[Text]  # none of them is held out, or known to be off topic
    familiar: list[Text]  # those of them that stand for what the model has learnt
    off_topic: list[Text]
    cleaned: bool

    def set_aside_for_int8(self) -> tuple[list[Text], Examples]:
        """Return the texts that fit int8, and the rows that check it. If those are too few, these lend a third."""
        labelled = self.labelled
        missing = MIN_INT8_TEXTS - len(self.texts)
        if missing <= 0:
            return self.texts, labelled
        if missing > len(labelled.texts):  # too few even together, so int8 will not be tried
            return self.texts + labelled.texts, labelled
        rows = np.random.default_rng(0).permutation(len(labelled.texts)).tolist()
        lent = max(missing, len(rows) // 3)
        return self.texts + labelled.subset(rows[:lent]).texts, labelled.subset(rows[lent:])


@dataclass(frozen=True)
class ExportData:
    """The user's texts, as they came."""

    held_out: Examples  # the rows of --data that check and calibrate: distinct and unseen
    left_out: int  # its other rows
    texts: list[Text]  # of --texts, less the off-topic ones
    off_topic: list[Text]  # of --texts
    none_label: str | None
    record: TrainingRecord

    def for_fitting(self, cleaning: int) -> FittingData:
        """Clean the texts with this version of the rules, and drop those that would fit what they must also check."""
        labelled = self.held_out.on_topic(self.none_label)
        held_out_keys = {duplicate_key(cleaned(text, cleaning)) for text in self.held_out.texts}

        def usable(texts: list[Text]) -> list[Text]:
            distinct = dict.fromkeys(cleaned(text, cleaning) for text in texts)
            return [text for text in distinct if duplicate_key(text) not in held_out_keys]

        unread = _sample(usable(self._unread(cleaning)), CHECKING_TEXTS - len(labelled.texts))
        held_out_keys.update(map(duplicate_key, unread))
        texts = usable(self.texts)
        # Unlabelled traffic holds off-topic mail, which must not become familiar.
        was_learnt = among(self.record.learnt, self.texts, cleaning)
        learnt = usable([text for text, flag in zip(self.texts, was_learnt, strict=True) if flag])
        return FittingData(
            labelled=replace(labelled, texts=[cleaned(text, cleaning) for text in labelled.texts]),
            unseen=unread,
            texts=texts,
            familiar=learnt if len(learnt) >= MIN_FAMILIAR_TEXTS or len(self.record.unlabelled) else texts,
            off_topic=usable(self.off_topic),
            cleaned=bool(cleaning),
        )

    def _unread(self, cleaning: int) -> list[Text]:
        """Return the texts that training is known not to have read, unless they are all that there is to fit on."""
        was_read = among(self.record.learnt | self.record.unlabelled, self.texts, cleaning)
        if was_read.sum() < MIN_FAMILIAR_TEXTS:
            return []
        return [text for text, flag in zip(self.texts, was_read, strict=True) if not flag]


def _sample(texts: list[Text], most: int) -> list[Text]:
    """Draw distinct texts at random."""
    distinct = list({duplicate_key(text): text for text in texts}.values())
    return [distinct[index] for index in np.random.default_rng(0).permutation(len(distinct))[: max(0, most)]]


def read_data(
    manifest: Manifest,
    record: TrainingRecord,
    data: Path | Examples | None,
    texts: Path | Examples | list[Text] | None,
    columns: Columns,
    none_label: str | None,
    cleaning: int,
) -> ExportData:
    """Read what was given as --data and as --texts. Copies are recognised as this version of `cleaning` leaves them."""
    if isinstance(data, Path):
        data = read_labelled(data, columns, manifest, none_label)
    given = data or Examples([], [], manifest.columns)
    held_out = unseen(given, manifest.provenance.learnt, cleaning)
    if given.texts and not held_out.texts:
        raise InputError(
            "The model was trained on every text of --data that no queue chose. Give labelled texts that it has not "
            "seen, such as the held_out.jsonl that `affineur train` wrote."
        )
    on_topic, off_topic = _by_topic(texts, columns, manifest, none_label)
    return ExportData(
        held_out=held_out,
        left_out=len(given.texts) - len(held_out.texts),
        texts=on_topic,
        off_topic=off_topic,
        none_label=none_label,
        record=record,
    )


def _by_topic(
    texts: Path | Examples | list[Text] | None, columns: Columns, manifest: Manifest, none_label: str | None
) -> tuple[list[Text], list[Text]]:
    """Return the texts that are not known to be off topic, and those that are."""
    if isinstance(texts, Path):
        return read_texts_by_topic(texts, columns, none_label, remembered=manifest.columns)
    if isinstance(texts, Examples):
        return texts.on_topic(none_label).texts, where(texts, texts.off_topic(none_label)).texts
    return texts or [], []
