import random
import threading
from contextlib import suppress

import numpy as np
import pytest

from affineur import Classifier
from affineur.engine.guard import Guard
from affineur.engine.job import Priority
from affineur.errors import OverloadedError
from tests import support


@pytest.fixture(scope="module")
def shifted(classifier):
    """Traffic that has drifted to scrambled mixes of tickets, one in five of which misleads the first exit."""
    rng, tickets = random.Random(0), [text.split() for text in support.texts()]
    mixes = [rng.choice(tickets) + rng.choice(tickets) + rng.choice(tickets) for _ in range(6000)]
    texts = [" ".join(rng.sample(words, min(8, len(words)))) for words in mixes]
    early, full = (classifier.score(texts, depth).logits for depth in ("adaptive", "full"))
    misled = np.flatnonzero((early.argmax(1) != full.argmax(1)) & ~classifier.task.near_ties(full))
    return [texts[rng.choice(misled)] if row % 5 == 0 else texts[row] for row in range(500)]


def show(guard, scores):
    guard.draw(len(scores.texts))(scores)


def test_familiar_traffic_keeps_the_exits_open(bundle):
    texts = support.texts()
    with Classifier(bundle) as familiar:
        familiar.guard = Guard(familiar.pipeline, 0.5, random.Random(0))
        for start in range(0, len(texts), 50):
            familiar.classify(texts[start : start + 50])
            support.until(lambda: not familiar.pipeline.scheduler.waiting_tokens()[Priority.GUARD])
    status = familiar.guard.status()
    assert (familiar.guard.depth("adaptive"), status.tripped) == ("adaptive", False)
    assert 600 < status.sampled < 800
    assert status.disagreement < 0.01


def test_a_caller_who_edits_its_logits_cannot_trip_the_guard(bundle):
    with Classifier(bundle, guard_share=1) as classifier:
        classifier.score(support.texts(300), "adaptive").logits[:] *= -1
        support.until(lambda: classifier.guard.status().sampled == 300)
    assert not classifier.guard.tripped


def test_a_ranking_obeys_the_guard_but_stays_out_of_its_sample(bundle):
    with Classifier(bundle, guard_share=1) as classifier:
        assert 0 in {ranked.layers for ranked in classifier.rank(support.texts(100), depth="adaptive")}
        classifier.guard.tripped = True
        assert {ranked.layers for ranked in classifier.rank(support.texts(100), depth="adaptive")} == {3}
    assert classifier.guard.status().sampled == 0


def test_one_disagreement_is_not_enough(classifier, shifted):
    guard = Guard(classifier.pipeline, 1)
    show(guard, classifier.score(shifted[:1], "adaptive"))
    support.until(lambda: guard.status().disagreements == 1)
    assert guard.depth("adaptive") == "adaptive"


def test_an_overloaded_model_gives_an_unbiased_sample(bundle, classifier, shifted):
    texts = shifted * 3
    early, full = (classifier.score(texts, depth) for depth in ("adaptive", "full"))
    differs = (early.logits.argmax(1) != full.logits.argmax(1)) & ~classifier.task.near_ties(full.logits)
    with Classifier(bundle, threads=1, max_queue=100) as overloaded:
        guard, resume, step = Guard(overloaded.pipeline, 1), threading.Event(), overloaded.model.step
        overloaded.model.step = lambda *given: resume.wait(60) and step(*given)
        overloaded.submit(texts[:50], priority=Priority.BACKGROUND)  # as when the queue's pool is being scored
        for row in range(len(texts)):
            show(guard, early[row : row + 1])
        unchecked = guard.status()
        resume.set()
    assert unchecked.sampled == 0  # those that needed no check have not overtaken the others
    status = guard.status()
    assert (status.sampled, status.disagreements, status.tripped) == (500, differs[:500].sum(), True)


def test_the_guard_trips_while_urgent_work_never_stops(bundle, classifier, shifted):
    with Classifier(bundle, threads=1, max_queue=100) as overloaded:
        guard, step = Guard(overloaded.pipeline, 1), overloaded.model.step

        def step_as_a_ticket_arrives(*given):
            if not guard.status().tripped:
                with suppress(OverloadedError):
                    overloaded.submit(["urgent"])
            return step(*given)

        overloaded.model.step = step_as_a_ticket_arrives
        overloaded.submit(["urgent"])
        try:
            for text in shifted[:50]:
                show(guard, classifier.score([text], "adaptive"))
            support.until(lambda: guard.status().tripped, 20)
        finally:
            overloaded.model.step = step


def test_shifted_traffic_sends_a_classifier_back_to_full_depth_by_default(bundle, shifted):
    def layers():
        return {result.layers for result in drifting.classify(shifted * 10)}

    with Classifier(bundle) as drifting:
        assert 0 in layers()
        support.until(lambda: layers() == {3})
        assert drifting.guard.status().tripped
        assert 0 in drifting.score(shifted, "adaptive", guarded=False).layers


def test_shifted_traffic_sends_the_server_back_to_full_depth(bundle, shifted, tmp_path):
    def depths():
        return {r["layers"] for r in server.post("/v1/classify", json={"texts": support.texts(99)}).json()["results"]}

    with support.serving(bundle, "--guard-share", 0.3, scratch=tmp_path) as server:
        assert 0 in depths()
        for start in range(0, len(shifted), 10):
            server.post("/v1/classify", json={"texts": shifted[start : start + 10]})
        support.until(lambda: server.get("/v1/model").json()["depth"] == "full")
        guard = server.get("/v1/model").json()["guard"]
        assert guard["tripped"]
        assert guard["disagreement"] > guard["budget"]
        assert depths() == {3}
        support.until(lambda: "now runs at full depth" in server.log.read_text())
