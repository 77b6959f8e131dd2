import shutil
import threading
import weakref
from contextlib import closing

import pytest

from affineur.errors import NotFoundError
from affineur.serving.registry import ModelRegistry
from affineur.serving.settings import Settings
from tests import queues, support


@pytest.fixture
def served(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "served")


@pytest.fixture
def registry(served):
    with closing(ModelRegistry(Settings(served, threads=2))) as registry:
        registry.add("topic", served)
        yield registry


def replace(folder, source):
    shutil.rmtree(folder)
    shutil.copytree(source, folder)


def test_a_second_model_answers_under_its_name_and_starts_no_thread(registry, multi_label_bundle):
    before = set(threading.enumerate())
    registry.add("tags", multi_label_bundle)
    [topic], [tags] = (registry.get(name).classifier.classify(["Mon colis est perdu."]) for name in ("topic", "tags"))
    assert topic.labels is None
    assert tags.label in "abc"
    assert set(threading.enumerate()) <= before
    with pytest.raises(NotFoundError, match="topic, tags"):
        registry.get("priority")


def test_observers_see_classifications_across_a_swap_and_no_ranking(registry, served, plain_bundle):
    seen = []
    registry.add("watched", served, [lambda scores, results: seen.extend(scores.texts)])
    registry.get("watched").classifier.classify(["avant"])
    replace(served, plain_bundle)
    registry.reload("watched")
    registry.get("watched").classifier.rank(["classé"])
    registry.get("watched").classifier.classify(["après"])
    assert seen == ["avant", "après"]


def test_a_replaced_model_answers_those_who_hold_it_and_is_then_freed(registry, served, plain_bundle):
    old = registry.get("topic").classifier
    replace(served, plain_bundle)
    registry.reload("topic")
    assert registry.get("topic").classifier.version != old.version
    assert len(old.classify(support.texts(100))) == 100
    model = weakref.ref(old.model)
    del old
    support.until(lambda: model() is None, 10)


def test_a_tripped_guard_stays_so_until_the_exits_change(registry, served, bundle, plain_bundle):
    first = registry.get("topic").classifier
    first.guard.tripped = True
    replace(served, queues.recalibrated(bundle, served.with_name("recalibrated")))
    registry.reload("topic")
    recalibrated = registry.get("topic").classifier
    assert recalibrated.version != first.version
    assert recalibrated.guard.depth("adaptive") == "full"
    for source in (plain_bundle, bundle):
        replace(served, source)
        registry.reload("topic")
    assert registry.get("topic").classifier.guard.depth("adaptive") == "adaptive"
