"""Answering with lists of `{"label", "score"}`, as Hugging Face's API and Text Embeddings Inference both do."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from fastapi import Request, Response
from pydantic import BaseModel

from affineur.api.encoding import check_scores, in_parts
from affineur.api.request_io import json_response, service_of, wait_for_scores
from affineur.classifier import Classifier
from affineur.engine.scores import Scores
from affineur.errors import InputError
from affineur.tasks import sigmoid, softmax
from affineur.types import Floats, Text, TruncationSide

Function = Literal["softmax", "sigmoid", "none"]
FUNCTIONS: dict[Function, Callable[[Floats], Floats]] = {"softmax": softmax, "sigmoid": sigmoid, "none": lambda x: x}


class LabelScore(BaseModel):
    """A label, with its probability or its logit."""

    label: str
    score: float


async def label_scores(
    request: Request,
    texts: list[Text],
    *,
    function: Function | None = None,
    top_k: int | None = None,
    nested: bool = True,
    truncate: bool = True,
    truncation_side: TruncationSide | None = None,
) -> Response:
    """Classify texts, and answer with a list of labels for each, from the likeliest.

    Args:
        request: The request to answer.
        texts: Its texts.
        function: None, or the task's own, gives the probabilities of /v1/classify. Another is applied to the
            logits of full depth.
        top_k: How many labels to list. By default, all.
        nested: Pass False to answer about a single text with its list alone.
        truncate: Pass False to refuse a text that is longer than the model reads.
        truncation_side: The end of a long text that is cut off. By default, the bundle's own.
    """
    classifier = service_of(request).classifier
    classifier.task.require_head()
    if function == classifier.task.activation:
        function = None
    listed = top_k or len(classifier.labels)
    check_scores(len(texts), listed, len(classifier.labels))
    work = classifier.submit(texts, "full" if function else "adaptive", truncation_side=truncation_side)
    scores = await wait_for_scores(request, work)
    if not truncate and scores.truncated.any():
        limit = classifier.manifest.max_tokens * (1 if truncation_side else classifier.manifest.windows)
        raise InputError(f'Text {scores.truncated.argmax()} has over {limit} tokens. Send "truncate": true.')
    lists_of = partial(_label_lists, classifier, function, listed)
    return await json_response(scores, lambda: in_parts(lists_of, scores) if nested else lists_of(scores)[0])


def _label_lists(
    classifier: Classifier, function: Function | None, top_k: int, scores: Scores
) -> list[list[dict[str, object]]]:
    classifier.results(scores, top_k=1)  # so that the metrics and the collector see these texts too
    if function:
        values = FUNCTIONS[function](scores.logits)
    else:
        values, _ = classifier.postprocessor.calibrate(scores)
    labels = classifier.labels
    best = (-values).argsort(1, kind="stable")[:, :top_k]
    return [
        [{"label": labels[number], "score": row[number]} for number in order]
        for row, order in zip(values.tolist(), best.tolist(), strict=True)
    ]
