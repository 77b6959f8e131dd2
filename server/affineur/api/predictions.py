"""Answering with lists of `{"label", "score"}`, as both adapters do."""

from collections.abc import Callable
from typing import Literal

from fastapi import Request, Response
from pydantic import BaseModel

from affineur.api.exchange import answer, scored
from affineur.api.loaded import Loaded
from affineur.api.service import service_of
from affineur.api.settings import MAX_SCORES
from affineur.arrays import Floats
from affineur.errors import TooLargeError
from affineur.probabilities import sigmoid, softmax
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
    if len(texts) * top_k > MAX_SCORES:
        raise TooLargeError(f"The answer would hold over {MAX_SCORES:,} scores. Send the texts in several requests.")
    scores = await scored(request, classifier.submit(texts, loaded.guard.depth("full" if function else "adaptive")))
    if not truncate and scores.truncated.any():
        limit = classifier.manifest.max_tokens
        raise TooLargeError(f'Text {scores.truncated.argmax()} has over {limit} tokens. Send "truncate": true.')
    loaded.guard.watch(texts, scores)

    def build() -> object:
        service_of(request).results(loaded, texts, scores, 1)
        values = FUNCTIONS[function](scores.logits) if function else classifier.weigh(scores)[0]
        best = (-values).argsort(1, kind="stable")[:, :top_k]
        rows = [
            [{"label": labels[at], "score": row[at]} for at in order]
            for row, order in zip(values.tolist(), best.tolist(), strict=True)
        ]
        return rows if nested else rows[0]

    return await answer(scores, build)
