"""Answering with lists of `{"label", "score"}`, as both adapters do."""

from collections.abc import Callable
from typing import Literal

from fastapi import Request, Response
from pydantic import BaseModel

from affineur.api.encoding import check_scores, in_parts
from affineur.api.request_io import answer, scored
from affineur.classifier import Classifier
from affineur.engine.scores import Scores
from affineur.errors import InputError
from affineur.tasks import sigmoid, softmax
from affineur.types import Floats, Text, TruncationSide

Function = Literal["softmax", "sigmoid", "none"]
FUNCTIONS: dict[Function, Callable[[Floats], Floats]] = {"softmax": softmax, "sigmoid": sigmoid, "none": lambda x: x}


class LabelScore(BaseModel):
    label: str
    score: float


async def label_scores(
    request: Request,
    classifier: Classifier,
    texts: list[Text],
    function: Function | None = None,
    top_k: int | None = None,
    *,
    nested: bool = True,
    truncate: bool = True,
    truncation_side: TruncationSide | None = None,
) -> Response:
    """The task's own function gives what /v1/classify gives. Another is applied to the full model's raw logits."""
    labels = classifier.labels
    classifier.task.require_head()
    if function == classifier.task.activation:
        function = None
    top_k = min(top_k or len(labels), len(labels))
    check_scores(len(texts), top_k, len(labels))
    work = classifier.submit(texts, "full" if function else "adaptive", truncation_side=truncation_side)
    scores = await scored(request, work)
    if not truncate and scores.truncated.any():
        limit = classifier.manifest.max_tokens
        raise InputError(f'Text {scores.truncated.argmax()} has over {limit} tokens. Send "truncate": true.')

    def rows_of(scores: Scores) -> list[list[dict[str, object]]]:
        classifier.results(scores, top_k=1)
        values = FUNCTIONS[function](scores.logits) if function else classifier.postprocessor.calibrate(scores)[0]
        best = (-values).argsort(1, kind="stable")[:, :top_k]
        return [
            [{"label": labels[at], "score": row[at]} for at in order]
            for row, order in zip(values.tolist(), best.tolist(), strict=True)
        ]

    return await answer(scores, lambda: in_parts(rows_of, scores) if nested else rows_of(scores)[0])
