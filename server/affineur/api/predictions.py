"""Answering with lists of `{"label", "score"}`, as both adapters do."""

from collections.abc import Callable, Sequence
from typing import Literal

from fastapi import Request, Response
from pydantic import BaseModel

from affineur.api.encoding import check_scores, in_parts
from affineur.api.exchange import answer, scored
from affineur.api.loaded import Loaded
from affineur.api.service import service_of
from affineur.arrays import Floats
from affineur.errors import InputError
from affineur.probabilities import sigmoid, softmax
from affineur.scores import Scores
from affineur.texts import Text

Function = Literal["softmax", "sigmoid", "none"]
FUNCTIONS: dict[Function, Callable[[Floats], Floats]] = {"softmax": softmax, "sigmoid": sigmoid, "none": lambda x: x}


class LabelScore(BaseModel):
    label: str
    score: float


async def label_scores(
    request: Request,
    loaded: Loaded,
    texts: list[Text],
    function: Function | None = None,
    top_k: int | None = None,
    *,
    nested: bool = True,
    truncate: bool = True,
) -> Response:
    """The task's own function gives what /v1/classify gives. Another is applied to the full model's raw logits."""
    classifier, labels = loaded.classifier, loaded.classifier.labels
    classifier.require_head()
    if function == ("softmax" if classifier.thresholds is None else "sigmoid"):
        function = None
    top_k = min(top_k or len(labels), len(labels))
    check_scores(len(texts), top_k, len(labels))
    scores = await scored(request, classifier.submit(texts, loaded.guard.depth("full" if function else "adaptive")))
    if not truncate and scores.truncated.any():
        limit = classifier.manifest.max_tokens
        raise InputError(f'Text {scores.truncated.argmax()} has over {limit} tokens. Send "truncate": true.')
    loaded.guard.watch(texts, scores)

    def rows_of(texts: Sequence[Text], scores: Scores) -> list[list[dict[str, object]]]:
        service_of(request).results(loaded, texts, scores, 1)
        values = FUNCTIONS[function](scores.logits) if function else classifier.weigh(scores)[0]
        best = (-values).argsort(1, kind="stable")[:, :top_k]
        return [
            [{"label": labels[at], "score": row[at]} for at in order]
            for row, order in zip(values.tolist(), best.tolist(), strict=True)
        ]

    return await answer(scores, lambda: in_parts(rows_of, texts, scores) if nested else rows_of(texts, scores)[0])
