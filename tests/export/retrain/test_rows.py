from hypothesis import given
from hypothesis import strategies as st

from affineur.bundle.digests import TextSet
from affineur.types import Columns, Examples, duplicate_key
from affineur_export.retrain.rows import LabelSources, for_calibration, partition


def examples(texts, label):
    return Examples(list(texts), [(label,)] * len(texts), Columns())


def keys(rows):
    return set(map(duplicate_key, rows.texts))


TEXTS = st.lists(st.builds("{} {}".format, st.sampled_from(["colis", "COLIS", " Colis "]), st.integers(0, 40)))


NOTHING = examples([], "")


@given(TEXTS, TEXTS, TEXTS, TEXTS, st.none() | TEXTS, TEXTS)
def test_copies_stay_on_one_side_and_no_held_out_label_is_trained_on(original, active, audit, earlier, test, learnt):
    sources = LabelSources(
        examples(original, "file"),
        examples(active, "active"),
        examples(audit, "file"),
        examples(earlier, "file"),
        None if test is None else examples(test, "test"),
    )
    rows = partition(sources, TextSet.of(earlier), TextSet.of(learnt))
    calibration = for_calibration(rows, TextSet.of(rows.training.texts))
    parts = keys(rows.training), keys(calibration), keys(rows.comparison)
    assert not parts[0] & (parts[1] | parts[2])
    assert parts[1] & parts[2] <= (set() if test is not None else keys(sources.audit) & keys(sources.earlier))
    assert len(rows.comparison.texts) == len(parts[2])
    assert not parts[2] & set(map(duplicate_key, learnt))
    assert parts[0] == keys(sources.original) | keys(sources.active)
    for text, labels in zip(rows.training.texts, rows.training.labels, strict=True):
        assert labels == (("active",) if duplicate_key(text) in keys(sources.active) else ("file",))


def test_a_text_that_calibrated_one_round_never_judges_the_next():
    texts = [f"colis {number}" for number in range(600)]
    early = partition(LabelSources(NOTHING, NOTHING, examples(texts[:300], "a"), NOTHING), TextSet(), TextSet())
    calibrated = TextSet.of(early.may_calibrate.texts)
    late = partition(LabelSources(NOTHING, NOTHING, examples(texts[::-1], "a"), NOTHING), calibrated, TextSet())
    assert keys(early.may_calibrate) < keys(late.may_calibrate)
    assert not keys(late.may_calibrate) & keys(late.comparison)
    assert 350 < len(late.comparison.texts) < 450


def test_only_rows_drawn_at_random_calibrate():
    audit = examples([f"audit {number}" for number in range(30)], "a")
    audit.labels[::2] = [("without example",)] * 15
    active = examples(["ambiguous", "earlier, then chosen"], "a")
    sources = LabelSources(examples(["drawn", "trained"], "a"), active, audit, examples(["earlier"], "a"))
    rows = partition(sources, TextSet.of(["earlier", "earlier, then chosen"]), TextSet())
    calibration = for_calibration(rows, TextSet.of(["Trained"]))
    assert {text for text in calibration.texts if "audit" not in text} == {"drawn", "earlier", "earlier, then chosen"}
    assert len(calibration.texts) > 3
    assert set(calibration.labels) == {("a",)}
