"""Labelled texts -> a checkpoint that is the mean of its folds' models, with what each said of its left-out rows."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from affineur.bundle.digests import TextSet
from affineur.bundle.replacing import replacing_folder
from affineur.console import note, plural, progress_bar
from affineur.evaluation.cross_validation import CrossValidation
from affineur.tasks import on_topic
from affineur.types import Examples, Floats, Text
from affineur_export.build.encoder import freeze, trainable_weights
from affineur_export.build.folds import NOVELTY_FOLDS, Fold, split
from affineur_export.build.judging import left_out_logits, left_out_novelty
from affineur_export.build.learner import Heads, Learner
from affineur_export.build.recipe import Recipe
from affineur_export.build.rows import Rows, to_read
from affineur_export.checkpoint.blend import Blend
from affineur_export.checkpoint.history import TrainingRecord, checkpoint_files, located, read_record, write_record
from affineur_export.checkpoint.loading import load_encoder, name_classes
from affineur_export.training.steps import copy_weights
from affineur_export.training.train import new_task, spelling_in


@dataclass(frozen=True)
class LearningCurve:
    """The regressions' mistakes on the left-out rows: from all of a fold's labels, and from half of them."""

    with_all: float = 0
    with_half: float = 0

    @property
    def mended_by_doubling(self) -> float:
        """The share of the mistakes that twice as many labels would mend, if it is that of the last doubling."""
        return max(0.0, 1 - self.with_all / self.with_half) if self.with_half else 0.0


def train_blend(examples: Examples, unlabelled: list[Text], out: Path, recipe: Recipe) -> LearningCurve:
    """Train on the examples and on some `unlabelled` texts, and write a checkpoint for `export`. It holds no text.

    The folds' models start from the same weights, so their mean is a model too, and a better one than any of them
    (Wortsman et al., 2022). With a single fold, its left-out rows are not learnt: give them to `export`.
    """
    none_label = spelling_in(examples, recipe.none_label)
    task = new_task(examples, none_label, recipe.multi_label)
    known = read_record(recipe.base)
    rng = np.random.default_rng(recipe.seed)
    folds = split(examples, none_label, known.learnt, recipe.cleaning, rng)
    read = to_read(unlabelled, examples, recipe.cleaning, rng)
    rows = Rows.of(task, examples, folds, read, none_label, recipe.cleaning, rng)
    with replacing_folder(out, checkpoint_files) as folder:
        torch.manual_seed(recipe.seed)
        encoder = load_encoder(recipe.base)
        freeze(encoder, recipe.upper_layers)
        note(
            f"Training on {plural(len(examples.texts), 'row')} with {plural(len(task.labels), 'label')}, and on "
            f"{plural(len(read), 'unlabelled text')}. Device: {encoder.device}."
        )
        learner = Learner(encoder, task, rows, recipe)
        heads, logits, curve = _cross_validate(learner, folds, rng)
        if logits:
            judged = np.concatenate([fold.judging for fold in folds])
            small_folds = split(examples, none_label, known.learnt, recipe.cleaning, rng, NOVELTY_FOLDS)
            novelty = left_out_novelty(learner, heads, small_folds)
            CrossValidation(np.concatenate(logits), novelty[judged], rows.truth[judged]).write(folder)
        name_classes(encoder.config, task.labels, task.multi_label)
        encoder.config.affineur_columns = asdict(examples.columns)
        _blend(learner, heads).save(folder)
        encoder.tokenizer.save_pretrained(folder)
        trained_on = np.unique(np.concatenate([fold.training for fold in folds])).tolist()
        learnt = examples.subset(trained_on).texts + [rows.texts[row] for row in trained_on]
        record = TrainingRecord(
            base=located(recipe.base),
            learnt=known.learnt | TextSet.of(learnt),
            unlabelled=known.unlabelled | TextSet.of(read),
            clean=recipe.clean,
            windows=learner.windows,
            none_label=none_label,
        )
        write_record(folder, record)
    return curve


def _cross_validate(
    learner: Learner, folds: list[Fold], rng: np.random.Generator
) -> tuple[Heads, list[Floats], LearningCurve]:
    """Train each fold's model, and leave the encoder at their mean. Return the heads' mean, and each fold's logits."""
    weights = trainable_weights(learner.encoder)
    base = [weight.detach().clone() for weight in weights]
    mean = [torch.zeros_like(weight) for weight in base]
    heads = []
    logits = []
    mistakes = np.zeros(2)
    with progress_bar() as progress:
        bar = progress.add_task("Training", total=len(folds))
        for number, fold in enumerate(folds, 1):
            copy_weights(base, into=weights)
            first = learner.regress(fold.training)
            heads.append(learner.learn(fold.training, first, rng, lambda share: progress.advance(bar, share)))
            for total, weight in zip(mean, weights, strict=True):
                total += weight.detach() / len(folds)
            if on_topic(learner.rows.truth[fold.judging]).any():
                mistakes += _count_mistakes(learner, first, fold, rng)
            if len(folds) > 1:
                logits.append(left_out_logits(learner, heads[-1], fold))
            note(f"Trained model {number} of {len(folds)}.")
    copy_weights(mean, into=weights)
    return Heads.mean(heads), logits, LearningCurve(*mistakes.tolist())


def _count_mistakes(learner: Learner, first: Heads, fold: Fold, rng: np.random.Generator) -> tuple[float, float]:
    """Count the mistakes of a fold's `first` regressions, and the mean of those from each half of its rows."""
    rows = fold.judging[on_topic(learner.rows.truth[fold.judging])]

    def mistakes(heads: Heads) -> int:
        return int((~learner.task.correct(learner.guess(heads, rows), learner.rows.truth[rows])).sum())

    halves = np.array_split(rng.permutation(fold.training), 2)
    return mistakes(first), float(np.mean([mistakes(learner.regress(half)) for half in halves]))


def _blend(learner: Learner, heads: Heads) -> Blend:
    return Blend(
        learner.encoder.model,
        weight=heads.on_vectors.weight,
        bias=heads.on_vectors.bias + heads.on_ngrams.bias,
        token_logits=learner.ngrams.by_token @ heads.on_ngrams.weight,
    )
