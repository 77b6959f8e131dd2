"""How bundles do on the same held-out rows: their accuracy, what they automate, and their speed."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from affineur.annotation.label_list import LabelList
from affineur.bundle import Bundle
from affineur.classifier import Classifier
from affineur.types import Device, Examples, Flags, Result, Text

TIMED_TEXTS = 200
MIN_TIMINGS = 2  # of each bundle
MAX_TIMINGS = 7
TIMING_SECONDS = 3.0  # past the minimum, no timing starts once all have taken this long


@dataclass(frozen=True)
class Performance:
    """How one model did on the rows of a comparison. The arrays leave out the off-topic rows."""

    correct: Flags  # [rows]
    automated: Flags  # [rows]: answered without `needs_review`
    texts_per_second: float | None = None  # of one CPU core, or of the GPU; None where there is no model to time
    automated_off_topic: int = 0

    @property
    def automated_answers(self) -> int:
        """How many texts were answered without `needs_review`."""
        return int(self.automated.sum()) + self.automated_off_topic

    @property
    def automated_mistakes(self) -> int:
        """How many of those answers are wrong, as any is for an off-topic text."""
        return int((self.automated & ~self.correct).sum()) + self.automated_off_topic


def measure(
    bundles: Sequence[Bundle], label_list: LabelList, examples: Examples, none_label: str, device: Device
) -> list[Performance]:
    """Judge each bundle's answers as they are served, early exits included, under the labels' present names."""
    timed_texts = examples.texts[:: len(examples.texts) // TIMED_TEXTS + 1]
    with ExitStack() as stack:
        # The guard would run some texts twice, and could switch the exits off halfway through.
        classifiers = [stack.enter_context(Classifier(bundle, device, threads=1, guard_share=0)) for bundle in bundles]
        results = [classifier.classify(examples.texts) for classifier in classifiers]
        rates = _rates(classifiers, timed_texts)
    off_topic = examples.off_topic(none_label)
    performances = []
    for answers, rate in zip(results, rates, strict=True):
        automated = np.array([not answer.needs_review for answer in answers], bool)
        performance = Performance(
            correct=_correct(answers, examples, label_list)[~off_topic],
            automated=automated[~off_topic],
            texts_per_second=rate,
            automated_off_topic=int(automated[off_topic].sum()),
        )
        performances.append(performance)
    return performances


def _correct(results: list[Result], examples: Examples, label_list: LabelList) -> Flags:
    """Compare by name: each bundle has its own classes, and the queue may have renamed or merged some since."""
    correct = []
    for result, truth in zip(results, examples.labels, strict=True):
        answered = [result.label] if result.labels is None else result.labels
        correct.append(tuple(label_list.currents(answered)) == truth)
    return np.array(correct, bool)


def _rates(classifiers: list[Classifier], texts: list[Text]) -> list[float]:
    """Time the classifiers in turns, and return each one's best rate."""
    timings: list[list[float]] = []
    for count in range(1, MAX_TIMINGS + 1):
        timings.append([_seconds(classifier, texts) for classifier in classifiers])
        if count >= MIN_TIMINGS and np.sum(timings) >= TIMING_SECONDS:
            break
    return [len(texts) / seconds for seconds in np.min(timings, axis=0).tolist()]


def _seconds(classifier: Classifier, texts: list[Text]) -> float:
    clock = time.process_time if classifier.device == "cpu" else time.perf_counter  # a server may share the cores
    began = clock()
    classifier.classify(texts)
    return max(clock() - began, 1e-6)  # Windows counts CPU time in coarse steps
