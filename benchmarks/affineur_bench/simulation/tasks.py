"""What a study runs on: a labelled file's vectors, or one of scikit-learn's data sets."""

import math
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from affineur.active.learner import fit_pca
from affineur.bundle import MANIFEST
from affineur.classifier import Classifier
from affineur.console import note, progress_bar
from affineur.errors import InputError
from affineur.evaluation.held_out import distinct
from affineur.files import read_examples
from affineur.files.class_order import class_names
from affineur.tasks import SingleLabel
from affineur.types import Columns, Examples, Floats, Ints, Text

TEST_SHARE = 0.3
MIN_TEXTS = 50


@dataclass(frozen=True)
class Task:
    name: str
    vectors: Floats  # [rows, hidden]
    targets: Ints  # [rows]
    kind: str = "text"  # or a data set's name
    test_rows: int = 0  # the last rows, where a file fixes the test set

    @property
    def pool_rows(self) -> int:
        return len(self.targets) - (self.test_rows or math.ceil(TEST_SHARE * len(self.targets)))

    def split(self, seed: int) -> tuple[Ints, Ints]:
        """Return the rows of the pool and of the test set: 70/30, stratified where the classes allow it."""
        rows, counts = np.arange(len(self.targets)), np.bincount(self.targets)
        if self.test_rows:
            return rows[: self.pool_rows], rows[self.pool_rows :]
        strata = self.targets if counts.min() > 1 and len(counts) <= len(rows) - self.pool_rows else None
        pool, test = train_test_split(rows, test_size=TEST_SHARE, stratify=strata, random_state=seed)
        return pool, test

    def features(self, pool: Ints) -> Floats:
        """Return what the classifier reads for every row. Only the pool has a say in it."""
        if self.kind == "text":
            return fit_pca(self.vectors[pool]).project(self.vectors)
        if self.kind == "breast-cancer":
            return np.asarray(StandardScaler().fit(self.vectors[pool]).transform(self.vectors))
        return self.vectors / 16  # grey levels


def built_in(name: str) -> Task:
    vectors, targets = {"digits": load_digits, "breast-cancer": load_breast_cancer}[name](return_X_y=True)
    return Task(name, vectors, targets, kind=name)


def read(file: Path, test: Path | None, columns: Columns) -> tuple[Examples, int]:
    """Return the pool's rows, then the test file's, and how many those are. The pool repeats no text of either."""
    given = read_examples(file, columns)
    labels = class_names(given)
    held = read_examples(test, columns, labels=labels, remembered=given.columns) if test else given.subset([])
    pool = distinct(given, held.texts)
    if len(pool.texts) < MIN_TEXTS or len(set(pool.labels)) < 2:
        raise InputError(
            f"A study needs at least {MIN_TEXTS} different texts outside the test file, and two labels. "
            f"{file} has {len(pool.texts)} and {len(set(pool.labels))}."
        )
    if repeats := len(given.texts) - len(pool.texts):
        note(f"Left out {repeats:,} rows that repeat another row{' or a test text' if test else ''}.")
    return Examples(pool.texts + held.texts, pool.labels + held.labels, given.columns), len(held.texts)


def from_texts(file: Path, examples: Examples, test_rows: int, model: str, threads: int | None = None) -> Task:
    """Embed what `read` returned. `model` is a bundle, or an encoder that is exported for the occasion."""
    with TemporaryDirectory() as scratch:
        bundle = Path(model)
        if not (bundle / MANIFEST).is_file():
            from affineur_export.export import Options, export

            note(f"Exporting {model}.")
            options = Options(headless=True, texts=file, columns=examples.columns)
            bundle = export(model, Path(scratch) / "bundle", options).path
        vectors = _embed(bundle, examples.texts, threads)
    labels = sorted({label for (label,) in examples.labels})
    return Task(file.name, vectors, SingleLabel(labels).encode(examples.labels), test_rows=test_rows)


def _embed(bundle: Path, texts: list[Text], threads: int | None) -> Floats:
    with Classifier(bundle, threads=threads) as classifier, progress_bar() as progress:
        if classifier.task.has_head:
            note("This bundle is fine-tuned. If it was trained on these texts, every curve will look too good.")
        starts = progress.track(range(0, len(texts), 1000), description="Embedding")
        return np.concatenate([classifier.embed(texts[start : start + 1000]) for start in starts])
