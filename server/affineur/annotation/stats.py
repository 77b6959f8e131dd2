"""How far annotation has come, and what the audit sample says of the model."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from affineur.annotation.records import Audit, Calibrated, Collected, Stats, Suggestions
from affineur.annotation.store import audit, joining, leases, scoring, shortlist
from affineur.annotation.store.labels import CURRENT, has_label
from affineur.annotation.store.queue import Row, Scorer, Transaction
from affineur.annotation.store.tables import answers, draws, texts
from affineur.evaluation.metrics import calibration_error, reliability
from affineur.stats.intervals import interval
from affineur.types import Flags, Floats

MIN_CALIBRATION_TEXTS = 30
RESAMPLES = 1000


def stats(turn: Transaction) -> Stats:
    state, labels = turn.state, sa.cast(answers.c.labels, sa.Text)  # PostgreSQL cannot group by JSON
    keys = (answers.c.origin, answers.c.annotator, labels)
    query = sa.select(*keys, sa.func.count()).select_from(CURRENT)
    origins, annotators, by_label, none = Counter(active=0, audit=0), Counter[str](), Counter[str](), 0
    for origin, annotator, chosen, count in turn.rows(query.where(has_label(turn)).group_by(*keys)):
        origins[origin] += count
        annotators[annotator] += count
        by_label.update(dict.fromkeys(names := turn.labels.currents(json.loads(chosen)), count))
        none += 0 if names else count
    of_model = _audit(turn)
    return Stats(
        queue=state.name,
        model=turn.scorer.version if turn.scorer else None,
        multi_label=state.multi_label,
        labels=state.labels,
        capacity=state.capacity,
        pending=state.pending,
        leased=leases.count(turn),
        unscored=turn.count(texts, scoring.unscored(turn)),
        failed=turn.count(scoring.failed(turn).subquery()),
        labelled=origins.total(),
        none_of_these=none,
        by_origin=dict(origins),
        by_label=dict(by_label.most_common()),
        by_annotator=dict(annotators.most_common()),
        collected=Collected(state.seen, state.dropped, state.evicted),
        audit=of_model,
        suggestions=_suggestions(turn, of_model),
        notice=joining.notice(turn),
    )


def calibration(probabilities: Floats, right: Flags) -> Calibrated:
    """Estimate the expected calibration error, with an interval that errs on the wide side.

    The estimate is off by at most the sum of its bins' own errors. That sum is simulated twice, with the observed
    accuracies and with the announced ones, since a bin without a mistake would otherwise seem to be known exactly.
    """
    bins = reliability(probabilities, right)
    counts, rng = np.array([each.count for each in bins]), np.random.default_rng(0)
    reach = 0.0
    for rates in np.array([(each.accuracy, each.probability) for each in bins]).T:
        errors = np.abs(rng.binomial(counts, rates, (RESAMPLES, len(bins))) - counts * rates).sum(1) / len(right)
        reach = max(reach, float(np.quantile(errors, 0.95)))
    ece = calibration_error(bins)
    return Calibrated(float(probabilities.mean()), ece, (max(0.0, ece - reach), min(1.0, ece + reach)))


def _audit(turn: Transaction) -> Audit:
    taken = (draws.c.queue_id == turn.queue_id) & draws.c.taken
    unanswered = turn.count(draws.join(texts), taken, texts.c.answer_id.is_(None))
    scorer, answered = turn.scorer, audit.answered(turn)
    rows = audit.fair(answered, scorer.last_answer if scorer and scorer.labels else 0)
    counted = Audit(len(rows), len({row.text_id for row in rows}), unanswered, left_out=len(answered) - len(rows))
    scored = [row for row in rows if row.logits is not None]  # a text on which the model fails is a mistake
    if not scored or scorer is None or not scorer.labels:
        return counted
    right, announced, came_true = _judge(scorer, scored, [turn.labels.currents(row.labels) for row in scored])
    return replace(
        counted,
        accuracy=int(right.sum()) / len(rows),
        accuracy_interval=interval(int(right.sum()), len(rows)),
        calibration=calibration(announced, came_true) if counted.texts >= MIN_CALIBRATION_TEXTS else None,
    )


def _suggestions(turn: Transaction, of_model: Audit) -> Suggestions:
    state = turn.state
    if turn.scorer and turn.scorer.labels and not state.suggesting:
        return Suggestions("model", 0, of_model.accuracy, of_model.draws)
    if not state.suggesting and (needed := shortlist.labels_needed(turn)):
        return Suggestions(None, needed, None, 0)
    accuracy = state.learner_right / state.learner_judged if state.learner_judged else None
    return Suggestions("learner", 0, accuracy, state.learner_judged)


def _judge(scorer: Scorer, rows: Sequence[Row], truths: list[list[str]]) -> tuple[Flags, Floats, Flags]:
    """Return which texts the model got right, then the probabilities it announced and which of those came true."""
    logits, names = scorer.logits([row.logits for row in rows]), np.array(scorer.labels)
    probabilities, decisions = scorer.calibrate(logits)[0], scorer.task.decide(logits)
    if not scorer.task.multi_label:
        right = np.array([truth == [said] for truth, said in zip(truths, names[decisions], strict=True)])
        return right, (probabilities * (names == names[decisions, None])).sum(1), right
    right = np.array([set(truth) == set(names[applies]) for truth, applies in zip(truths, decisions, strict=True)])
    return right, probabilities.ravel(), np.array([np.isin(names, truth) for truth in truths]).ravel()
