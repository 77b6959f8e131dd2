"""What a model's outputs mean. A task turns logits into probabilities, decisions and margins, and compares answers.

Arrays have one row for each text. A decision, like a true label, is a class number [texts] in a single-label task,
and a flag for each label [texts, labels] in a multi-label one.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar, NoReturn, assert_never

import numpy as np

from affineur.errors import ModelError
from affineur.types import DEFAULT_WINDOWS, Flags, Floats, Ints, TaskName

Decisions = Ints | Flags
Temperatures = Floats | float

OFF_TOPIC = -1  # the truth of a text that is about something else, which no decision equals
NEAR_TIE = 0.05  # an uncalibrated margin under which any change of arithmetic may flip the label
SAME_DIRECTION = 0.99  # the cosine from which two vectors agree


class Task(ABC):
    """The meaning of a model's logits. `labels` names them, in order."""

    name: ClassVar[TaskName]
    activation: ClassVar[str | None]  # the function that gives the probabilities
    has_head: ClassVar[bool] = True
    multi_label: ClassVar[bool] = False
    default_windows: ClassVar[int] = DEFAULT_WINDOWS  # through which a long text is read

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = list(labels)

    @abstractmethod
    def probabilities(self, logits: Floats, temperatures: Temperatures = 1.0) -> Floats:
        """Return each label's probability [texts, labels]. They are uncalibrated unless `temperatures` is given."""

    @abstractmethod
    def margins(self, probabilities: Floats, temperatures: Temperatures = 1.0) -> Floats:
        """Return how clear each decision is, from 0 to 1. Pass the temperatures that gave the probabilities."""

    @abstractmethod
    def decide(self, logits: Floats) -> Decisions:
        """Return each text's decision. No temperature can change it."""

    @abstractmethod
    def encode(self, labels: Sequence[Sequence[str]], none_label: str | None = None) -> Ints:
        """Turn each text's true labels, by name, into an array that compares with decisions.

        A text whose only label is `none_label` becomes `OFF_TOPIC`.
        """

    @abstractmethod
    def indicators(self, decisions: Decisions) -> Flags:
        """Return whether each text has each label [texts, labels]."""

    @abstractmethod
    def outcomes(self, probabilities: Floats) -> Floats:
        """Return the probability of everything that can happen to each text [texts, outcomes]."""

    @abstractmethod
    def forecasts(self, probabilities: Floats, truth: Ints) -> tuple[Floats, Flags]:
        """Return the probabilities on which calibration is judged, and whether each came true."""

    @abstractmethod
    def likelihoods(self, probabilities: Floats, truth: Ints) -> Floats:
        """Return the probability that was given to each true outcome."""

    @abstractmethod
    def calibration_problems(self, logits: Floats, truth: Ints) -> list[tuple[Floats, Ints]]:
        """Split the task into single-label problems, as logits and true classes. Each gets one temperature."""

    def classes_of(self, names: Collection[str | None]) -> list[int]:
        """Return the class numbers of those of the names that are labels of this task."""
        return [number for number, label in enumerate(self.labels) if label in names]

    def applying_labels(self, logits: Floats, order: Ints) -> Sequence[list[str] | None]:
        """Return the `labels` field of each result. `order` lists each text's classes from the likeliest."""
        return [None] * len(logits)

    def correct(self, logits: Floats, truth: Decisions) -> Flags:
        """Say for each text whether the decision is the true one, in every label."""
        equal = self.decide(logits) == truth
        correct: Flags = equal if equal.ndim == 1 else equal.all(1)
        return correct

    def agree(self, outputs: Floats, reference: Floats) -> Flags:
        """Say for each text whether two models give it the same answer."""
        return self.correct(outputs, self.decide(reference))

    def near_ties(self, outputs: Floats) -> Flags:
        """Say which decisions are so close that rounding could flip them. They do not count as disagreements."""
        return self.margins(self.probabilities(outputs)) < NEAR_TIE

    def largest_gap(self, outputs: Floats, reference: Floats) -> float:
        """Return the largest difference between two models in any probability."""
        return float(np.abs(self.probabilities(outputs) - self.probabilities(reference)).max())

    def entropies(self, probabilities: Floats) -> Floats:
        """Return each text's entropy, in nats."""
        return entropies(self.outcomes(probabilities))

    def require_head(self) -> None:
        """Raise a `ModelError` if the model cannot classify."""
        if not self.has_head:
            _refuse_headless()


class SingleLabel(Task):
    """Each text has exactly one label. Its margin is the gap between its two highest probabilities."""

    name: ClassVar[TaskName] = "single-label"
    activation: ClassVar[str | None] = "softmax"

    def probabilities(self, logits: Floats, temperatures: Temperatures = 1.0) -> Floats:
        return softmax(logits / temperatures)

    def margins(self, probabilities: Floats, temperatures: Temperatures = 1.0) -> Floats:
        return top_margins(probabilities)

    def decide(self, logits: Floats) -> Ints:
        classes: Ints = logits.argmax(1)
        return classes

    def encode(self, labels: Sequence[Sequence[str]], none_label: str | None = None) -> Ints:
        class_of = {label: number for number, label in enumerate(self.labels)}
        return np.array([OFF_TOPIC if row[0] == none_label else class_of[row[0]] for row in labels], np.int64)

    def indicators(self, decisions: Decisions) -> Flags:
        indicators: Flags = decisions[:, None] == np.arange(len(self.labels))
        return indicators

    def outcomes(self, probabilities: Floats) -> Floats:
        return probabilities

    def forecasts(self, probabilities: Floats, truth: Ints) -> tuple[Floats, Flags]:
        return probabilities.max(1), probabilities.argmax(1) == truth

    def likelihoods(self, probabilities: Floats, truth: Ints) -> Floats:
        return probabilities[self.indicators(truth)]

    def calibration_problems(self, logits: Floats, truth: Ints) -> list[tuple[Floats, Ints]]:
        return [(logits, truth)]


class MultiLabel(Task):
    """Each label applies or not, independently of the others.

    A label applies when its uncalibrated probability reaches its threshold, which is 0.5 by default. A text's margin
    is the distance of the nearest label to its threshold, as a share of the room on that side.
    """

    name = "multi-label"
    activation = "sigmoid"
    multi_label = True
    default_windows = 1  # the mean of several would drown a label that applies to one of them

    def __init__(self, labels: Sequence[str], thresholds: Sequence[float] = ()) -> None:
        super().__init__(labels)
        self.thresholds = list(thresholds) or [0.5] * len(labels)
        probabilities = np.array(self.thresholds)
        self._threshold_logits = np.log(probabilities / (1 - probabilities))

    def probabilities(self, logits: Floats, temperatures: Temperatures = 1.0) -> Floats:
        return sigmoid(logits / temperatures)

    def margins(self, probabilities: Floats, temperatures: Temperatures = 1.0) -> Floats:
        thresholds = sigmoid(self._threshold_logits / temperatures).clip(1e-12, 1 - 1e-12)
        above = (probabilities - thresholds) / (1 - thresholds)
        below = (thresholds - probabilities) / thresholds
        margins: Floats = np.maximum(above, below).min(1)
        return margins

    def decide(self, logits: Floats) -> Flags:
        applies: Flags = logits >= self._threshold_logits
        return applies

    def encode(self, labels: Sequence[Sequence[str]], none_label: str | None = None) -> Ints:
        flags = [[label in row for label in self.labels] for row in labels]
        truth = np.array(flags, np.int64).reshape(-1, len(self.labels))
        truth[[tuple(row) == (none_label,) for row in labels]] = OFF_TOPIC
        return truth

    def indicators(self, decisions: Decisions) -> Flags:
        return decisions > 0

    def outcomes(self, probabilities: Floats) -> Floats:
        return np.hstack([probabilities, 1 - probabilities])

    def forecasts(self, probabilities: Floats, truth: Ints) -> tuple[Floats, Flags]:
        return probabilities.ravel(), self.indicators(truth).ravel()

    def likelihoods(self, probabilities: Floats, truth: Ints) -> Floats:
        return np.where(truth, probabilities, 1 - probabilities)

    def calibration_problems(self, logits: Floats, truth: Ints) -> list[tuple[Floats, Ints]]:
        no_and_yes = np.stack([np.zeros_like(logits), logits], axis=-1)  # [texts, labels, 2]
        return [(no_and_yes[:, label], truth[:, label]) for label in range(len(self.labels))]

    def applying_labels(self, logits: Floats, order: Ints) -> list[list[str]]:
        return [
            [self.labels[label] for label in ranked if applies[label]]
            for ranked, applies in zip(order, self.decide(logits), strict=True)
        ]


def _refuse_headless(*_: object, **__: object) -> NoReturn:
    raise ModelError("This bundle has no trained head: it can only embed texts and choose which to label.")


class Embedding(SingleLabel):
    """An encoder with no head. Its outputs are vectors, and its labels only name what annotators may choose."""

    name = "embedding"
    activation = None
    has_head = False

    probabilities = decide = _refuse_headless

    def agree(self, outputs: Floats, reference: Floats) -> Flags:
        """Say for each text whether two encoders' vectors point the same way."""
        norms = np.linalg.norm(outputs, axis=1) * np.linalg.norm(reference, axis=1)
        close: Flags = (outputs * reference).sum(1) >= SAME_DIRECTION * norms
        return close

    def near_ties(self, outputs: Floats) -> Flags:
        return np.zeros(len(outputs), bool)

    def largest_gap(self, outputs: Floats, reference: Floats) -> float:
        """Return the largest distance between two encoders' vectors, relative to the reference's length."""
        distances = np.linalg.norm(outputs - reference, axis=1)
        return float((distances / np.linalg.norm(reference, axis=1)).max())


def make_task(name: TaskName, labels: Sequence[str], thresholds: Sequence[float] = ()) -> Task:
    """Return the task of this name. Only a multi-label task reads `thresholds`."""
    match name:
        case "single-label":
            return SingleLabel(labels)
        case "multi-label":
            return MultiLabel(labels, thresholds)
        case "embedding":
            return Embedding(labels)
    assert_never(name)


def on_topic(truth: Ints) -> Flags:
    """Say which texts have labels of the task, given what `Task.encode` made of them."""
    first_labels = truth if truth.ndim == 1 else truth[:, 0]
    flags: Flags = first_labels != OFF_TOPIC
    return flags


def softmax(logits: Floats) -> Floats:
    """Return probabilities that sum to 1 along the last axis, in float64."""
    exponentials = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    probabilities: Floats = exponentials / exponentials.sum(-1, keepdims=True)
    return probabilities


def sigmoid(logits: Floats) -> Floats:
    """Return each logit's own probability, in float64 and without overflow."""
    probabilities: Floats = np.exp(-np.logaddexp(0, -logits, dtype=np.float64))
    return probabilities


def top_margins(probabilities: Floats) -> Floats:
    """Return the gap between each row's two highest probabilities."""
    highest = np.partition(probabilities, -2, axis=-1)
    return highest[..., -1] - highest[..., -2]


def entropies(probabilities: Floats) -> Floats:
    """Return each row's entropy, in nats."""
    nats: Floats = -(probabilities * np.log(np.maximum(probabilities, 1e-30))).sum(1)
    return nats
