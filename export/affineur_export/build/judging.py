"""What a bundle would say of labelled rows if it had not learnt them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from affineur.engine.batch import Batch
from affineur.engine.cpu import CpuGraph
from affineur.tasks import on_topic
from affineur.types import Floats, Ints
from affineur_export.build.encoder import encode
from affineur_export.build.folds import Fold
from affineur_export.build.learner import Heads, Learner
from affineur_export.checkpoint.loading import token_counts
from affineur_export.checkpoint.reference import TokenisedText
from affineur_export.graph.packed import TOKEN_ID
from affineur_export.novelty.fit import FILE, MIN_OFF_TOPIC_TEXTS, fit_score
from affineur_export.novelty.score import NoveltyScore


def left_out_logits(learner: Learner, heads: Heads, fold: Fold) -> Floats:
    """Answer the fold's judging rows with the encoder as it now is. A long text gets the mean of its windows."""
    windows, text_numbers = _windows(learner, fold)
    vectors = encode(learner.encoder, windows)["vectors"]
    return _by_text(heads.logits(vectors, learner.ngrams.features(windows)), text_numbers)


def left_out_novelty(learner: Learner, heads: Heads, folds: list[Fold]) -> Floats:
    """Return each labelled row's novelty under the final encoder, from a score that was fitted without its fold.

    A score that is fitted on fewer texts finds every text more novel. So these `folds` must be many and small.
    """
    rows = np.arange(len(learner.rows.truth))
    relevant = on_topic(learner.rows.truth)
    taught = (~relevant).sum() >= MIN_OFF_TOPIC_TEXTS  # as in export, which has all of them
    outputs = learner.outputs(rows)
    outputs["logits"] = heads.logits(outputs["vectors"], learner.ngrams.features(learner.tokenised[: len(rows)]))
    novelty = np.zeros(len(rows), np.float32)
    for fold in folds:
        familiar = fold.training[relevant[fold.training]]
        off_topic = fold.training[~relevant[fold.training]]
        score = fit_score(
            _batch([learner.tokenised[row] for row in familiar]),
            _select(outputs, familiar),
            _select(outputs, off_topic) if taught and len(off_topic) else None,
            learner.encoder.config.vocab_size,
        )
        windows, text_numbers = _windows(learner, fold)
        one_each = len(windows) == len(fold.judging)
        by_window = _run(
            score, windows, _select(outputs, fold.judging) if one_each else encode(learner.encoder, windows)
        )
        novelty[fold.judging] = _by_text(by_window[:, None], text_numbers)[:, 0]
    return novelty


def _windows(learner: Learner, fold: Fold) -> tuple[list[TokenisedText], Ints]:
    return learner.encoder.encode_windows([learner.rows.texts[row] for row in fold.judging], learner.windows)


def _select(outputs: dict[str, Floats], rows: Ints) -> dict[str, Floats]:
    return {name: values[rows] for name, values in outputs.items()}


def _run(score: NoveltyScore, windows: list[TokenisedText], outputs: dict[str, Floats]) -> Floats:
    with TemporaryDirectory() as folder:
        score.write(Path(folder) / FILE)
        novelty: Floats = CpuGraph(Path(folder) / FILE).run_after(_batch(windows), outputs)["novelty"]
    return novelty


def _batch(texts: list[TokenisedText]) -> Batch:
    """Pack the tokens' ids. The novelty score reads neither their positions nor their types."""
    ids = np.concatenate([text["input_ids"] for text in texts])
    tokens = np.zeros((len(ids), 3), np.int64)
    tokens[:, TOKEN_ID] = ids
    return Batch(token_counts(texts).astype(np.int32), tokens)


def _by_text(by_window: Floats, text_numbers: Ints) -> Floats:
    _, firsts, counts = np.unique(text_numbers, return_index=True, return_counts=True)
    means: Floats = (np.add.reduceat(by_window, firsts) / counts[:, None]).astype(np.float32)
    return means
