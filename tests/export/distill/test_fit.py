import re

from scipy.stats import binom

from affineur.files import read_texts
from affineur_export.distill import policy
from affineur_export.export import Options, export
from tests import support


def test_easy_texts_leave_early_and_full_depth_bypasses_the_exits(classifier):
    texts = support.texts()[900:]
    adaptive, full = classifier.classify(texts), classifier.classify(texts, "full")
    assert {result.layers for result in adaptive} == {*classifier.model.exits, 3}
    assert {result.layers for result in full} == {3}
    assert classifier.calibration.temperatures.keys() == classifier.model.variant.answering_stages.keys()
    assert {"student", "layer-3"} <= classifier.calibration.temperatures.keys()


def test_early_answers_agree_with_full_depth_on_texts_that_export_never_saw(classifier, checkpoint):
    texts = read_texts(checkpoint / "held_out.jsonl")  # in neither --data nor --texts
    adaptive, full = classifier.score(texts, "adaptive"), classifier.score(texts, "full")
    differs = (adaptive.logits.argmax(1) != full.logits.argmax(1))[~classifier.task.near_ties(full.logits)]
    assert (adaptive.layers < 3).mean() > 0.15
    assert differs.sum() <= binom.ppf(0.99, len(differs), policy.DISAGREEMENT_BUDGET)


def test_a_text_longer_than_any_in_the_distillation_set_takes_no_exit(classifier):
    easy = next(text for text in support.texts() if classifier.classify([text])[0].layers == 0)
    assert classifier.classify([f"{easy} " * 60])[0].layers == 3


def test_export_says_what_the_exits_answer(classifier):
    kept, changed, *_ = classifier.model.variant.checks.decisions[3:]
    assert re.match(r"Kept early exits\. .* the student .* answers \d+%", kept)
    assert re.search(r"With 95% confidence, they change at most [01]\.\d\d%", changed)


def test_with_too_few_texts_export_says_how_many_it_needs(checkpoint, tmp_path):
    texts = support.write_csv(tmp_path / "few.csv", support.tickets()[:50])
    bundle = export(str(checkpoint), tmp_path / "bundle", Options(data=checkpoint / "held_out.jsonl", texts=texts))
    variant = bundle.variant("cpu")
    assert not any(stage.exit for stage in variant.stages)
    assert "500 texts to learn from" in variant.checks.decisions[-1]
    assert "299 that training never read" in variant.checks.decisions[-1]
