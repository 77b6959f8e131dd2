"""How far annotation has come, and what the audit sample says of the model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from affineur.annotation.records import Audit, Calibrated, Collected, Stats, Suggestions
from affineur.annotation.store import audit, joining, labels, leases, scoring, shortlist
from affineur.annotation.store.queue import Transaction
from affineur.annotation.store.stored_model import StoredModel
from affineur.evaluation.metrics import calibration_error, reliability
from affineur.stats.intervals import interval
from affineur.types import Flags, Floats

MIN_CALIBRATION_TEXTS = 30
RESAMPLES = 1000


def read_stats(transaction: Transaction) -> Stats:
    """Return a queue's figures, all from one snapshot."""
    state = transaction.state
    counts = labels.count(transaction)
    model_audit = _audit(transaction)
    return Stats(
        queue=state.name,
        model=transaction.model.version if transaction.model else None,
        multi_label=state.multi_label,
        labels=state.labels,
        capacity=state.capacity,
        pending=state.pending,
        leased=leases.count(transaction),
        unscored=scoring.count_unscored(transaction),
        failed=scoring.count_failed(transaction),
        labelled=counts.by_origin.total(),
        none_of_these=counts.none_of_these,
        by_origin=dict(counts.by_origin),
        by_label=dict(counts.by_label.most_common()),
        by_annotator=dict(counts.by_annotator.most_common()),
        collected=Collected(seen=state.seen, dropped=state.dropped, evicted=state.evicted),
        audit=model_audit,
        suggestions=_suggestions(transaction, model_audit),
        notice=joining.notice(transaction),
    )


def calibration(probabilities: Floats, came_true: Flags) -> Calibrated:
    """Estimate the expected calibration error, with an interval that errs on the wide side.

    The estimate is off by at most the sum of its bins' own errors. That sum is simulated twice, with the observed
    accuracies and with the announced ones, since a bin without a mistake would otherwise seem to be known exactly.
    """
    bins = reliability(probabilities, came_true)
    counts = np.array([each.count for each in bins])
    observed = np.array([each.accuracy for each in bins])
    announced = np.array([each.probability for each in bins])
    rng = np.random.default_rng(0)
    half_width = 0.0
    for rates in (observed, announced):
        simulated = rng.binomial(counts, rates, (RESAMPLES, len(bins)))
        errors = np.abs(simulated - counts * rates).sum(1) / len(came_true)
        half_width = max(half_width, float(np.quantile(errors, 0.95)))
    ece = calibration_error(bins)
    return Calibrated(
        mean_probability=float(probabilities.mean()),
        ece=ece,
        ece_interval=(max(0.0, ece - half_width), min(1.0, ece + half_width)),
    )


def _audit(transaction: Transaction) -> Audit:
    model = transaction.model if transaction.model and transaction.model.task.has_head else None
    answered = audit.answered(transaction)
    drawn = audit.unbiased(answered, model.last_answer if model else 0)
    counted = Audit(
        draws=len(drawn),
        texts=len({row.text_id for row in drawn}),
        unanswered=audit.count_unanswered(transaction),
        left_out=len(answered) - len(drawn),
    )
    scored = [row for row in drawn if row.logits is not None]  # the model failed on the others: they are mistakes
    if model is None or not scored:
        return counted
    logits = model.read_logits([row.logits for row in scored])
    truths = [transaction.labels.currents(row.labels) for row in scored]
    right, announced, came_true = _judge(model, logits, truths)
    return replace(
        counted,
        accuracy=int(right.sum()) / len(drawn),
        accuracy_interval=interval(int(right.sum()), len(drawn)),
        calibration=calibration(announced, came_true) if counted.texts >= MIN_CALIBRATION_TEXTS else None,
    )


def _judge(model: StoredModel, logits: Floats, truths: Sequence[list[str]]) -> tuple[Flags, Floats, Flags]:
    """Return which texts the model got right, then the probabilities that it announced and which of those came true.

    Labels are compared by name and not by class, since a true label may be no class of the model, or several.
    """
    task = model.task
    names = np.array(task.labels)
    decided = task.indicators(task.decide(logits))  # [texts, classes]
    right = np.array([set(names[chosen]) == set(truth) for chosen, truth in zip(decided, truths, strict=True)])
    probabilities = model.probabilities(logits)
    if task.multi_label:
        true_classes = np.array([np.isin(names, truth) for truth in truths], np.int64)
        return right, *task.forecasts(probabilities, true_classes)
    has_decided_name = names == names[decided.argmax(1), None]  # classes that were merged add up
    return right, (probabilities * has_decided_name).sum(1), right


def _suggestions(transaction: Transaction, model_audit: Audit) -> Suggestions:
    state = transaction.state
    if not state.suggesting:
        if transaction.model and transaction.model.task.has_head:
            return Suggestions("model", labels_needed=0, accuracy=model_audit.accuracy, judged_on=model_audit.draws)
        if needed := shortlist.labels_needed(transaction):
            return Suggestions(None, labels_needed=needed, accuracy=None, judged_on=0)
    accuracy = state.learner_right / state.learner_judged if state.learner_judged else None
    return Suggestions("learner", labels_needed=0, accuracy=accuracy, judged_on=state.learner_judged)
