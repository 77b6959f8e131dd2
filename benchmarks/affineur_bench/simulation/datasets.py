"""What a study runs on: a labelled file's vectors and n-grams, or one of scikit-learn's data sets."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from affineur.active.features import fit_projection
from affineur.active.ngrams import Ngrams, hash_ngrams
from affineur.bundle import MANIFEST
from affineur.bundle.replacing import scratch_folder
from affineur.classifier import Classifier
from affineur.console import note, plural, progress_bar
from affineur.errors import InputError
from affineur.evaluation.held_out import distinct
from affineur.files import read_examples
from affineur.files.class_order import class_names
from affineur.tasks import SingleLabel
from affineur.types import Columns, Examples, Floats, Ints, Text

TEST_SHARE = 0.3
MIN_TEXTS = 50


@dataclass(frozen=True)
class Dataset:
    """Labelled rows. A study hides the labels of a pool, and scores on the other rows.

    Attributes:
        name: What the findings call it.
        vectors: [rows, hidden].
        targets: Each row's class [rows].
        kind: "text" for an encoder's vectors, or the name of a built-in data set.
        test_rows: How many of the last rows are the test set. With 0, each seed draws its own.
        ngrams: Those of each text. A built-in data set has none.
    """

    name: str
    vectors: Floats
    targets: Ints
    kind: str = "text"
    test_rows: int = 0
    ngrams: Ngrams | None = None

    @property
    def pool_rows(self) -> int:
        """The number of rows that may be labelled."""
        return len(self.targets) - (self.test_rows or math.ceil(TEST_SHARE * len(self.targets)))

    def split(self, seed: int) -> tuple[Ints, Ints]:
        """Return the rows of the pool and of the test set. A drawn split is 70/30, and stratified if it can be."""
        rows = np.arange(len(self.targets))
        if self.test_rows:
            return rows[: self.pool_rows], rows[self.pool_rows :]
        counts = np.bincount(self.targets)
        every_class_on_both_sides = counts.min() > 1 and len(counts) <= len(rows) - self.pool_rows
        strata = self.targets if every_class_on_both_sides else None
        pool, test = train_test_split(rows, test_size=TEST_SHARE, stratify=strata, random_state=seed)
        return pool, test

    def features(self, pool: Ints) -> Floats:
        """Return what the classifier reads for every row. Any scaling is fitted on the `pool` rows alone."""
        if self.ngrams is not None:
            return fit_projection(self.vectors[pool], self.ngrams[pool]).project(self.vectors, self.ngrams)
        if self.kind == "breast-cancer":
            return np.asarray(StandardScaler().fit(self.vectors[pool]).transform(self.vectors))
        return self.vectors / 16  # the digits' grey levels go up to 16


def built_in(name: str) -> Dataset:
    """Load scikit-learn's "digits" or "breast-cancer"."""
    vectors, targets = {"digits": load_digits, "breast-cancer": load_breast_cancer}[name](return_X_y=True)
    return Dataset(name, vectors, targets, kind=name)


def read(file: Path, test: Path | None, columns: Columns) -> tuple[Examples, int]:
    """Return the pool's rows followed by the test file's, and the number of the latter.

    The pool leaves out copies of its own texts and of the test file's. One that is too small is an `InputError`.
    """
    given = read_examples(file, columns)
    labels = class_names(given)
    held = read_examples(test, columns, labels=labels, remembered=given.columns) if test else given.subset([])
    pool = distinct(given, held.texts)
    if len(pool.texts) < MIN_TEXTS or len(set(pool.labels)) < 2:
        raise InputError(
            f"A study needs at least {MIN_TEXTS} different texts outside the test file, and two labels. "
            f"{file} has {plural(len(pool.texts), 'text')} and {plural(len(set(pool.labels)), 'label')}."
        )
    if repeats := len(given.texts) - len(pool.texts):
        original = "another row or of a test text" if test else "another row"
        note(f"Left out {plural(repeats, 'copy', 'copies')} of {original}.")
    return Examples(pool.texts + held.texts, pool.labels + held.labels, given.columns), len(held.texts)


def from_texts(file: Path, examples: Examples, *, test_rows: int, model: str, threads: int | None = None) -> Dataset:
    """Embed what `read` returned. `model` is a bundle, or an encoder that is exported for the occasion."""
    with scratch_folder() as scratch:
        bundle = Path(model)
        if not (bundle / MANIFEST).is_file():
            from affineur_export.export import Options, export

            note(f"Exporting {model}.")
            options = Options(headless=True, texts=file, columns=examples.columns)
            bundle = export(model, scratch / "bundle", options).path
        vectors, ngrams = _embed(bundle, examples.texts, threads)
    labels = sorted({label for (label,) in examples.labels})
    targets = SingleLabel(labels).encode(examples.labels)
    return Dataset(file.name, vectors, targets, test_rows=test_rows, ngrams=ngrams)


def _embed(bundle: Path, texts: list[Text], threads: int | None) -> tuple[Floats, Ngrams]:
    with Classifier(bundle, threads=threads) as classifier, progress_bar() as progress:
        if classifier.task.has_head:
            note("This bundle is fine-tuned. If it was trained on these texts, every curve will look too good.")
        starts = progress.track(range(0, len(texts), 1000), description="Embedding")
        vectors = np.concatenate([classifier.embed(texts[start : start + 1000]) for start in starts])
        return vectors, hash_ngrams(texts, classifier.manifest.cleaning)
