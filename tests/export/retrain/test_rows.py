from hypothesis import given
from hypothesis import strategies as st

from affineur.texts import Columns, Examples, duplicate_key
from affineur_export.retrain.rows import divide, for_calibration


def examples(texts, label):
    return Examples(list(texts), [(label,)] * len(texts), Columns())


def keys(rows):
    return set(map(duplicate_key, rows.texts))


TEXTS = st.lists(st.builds("{} {}".format, st.sampled_from(["colis", "COLIS", " Colis "]), st.integers(0, 40)))


@given(TEXTS, TEXTS, TEXTS, st.none() | TEXTS)
def test_copies_stay_on_one_side_and_no_held_out_label_is_trained_on(original, active, audit, test):
    sources = examples(original, "file"), examples(active, "active"), examples(audit, "audit")
    rows = divide(*sources, None if test is None else examples(test, "test"))
    parts = keys(rows.training), keys(rows.calibration), keys(rows.comparison)
    assert sum(map(len, parts)) == len(set.union(*parts))
    assert len(rows.comparison.texts) == len(parts[2])
    assert parts[0] == keys(sources[0]) | keys(sources[1])
    for text, labels in zip(rows.training.texts, rows.training.labels, strict=True):
        assert labels == (("active",) if duplicate_key(text) in keys(sources[1]) else ("file",))


def test_a_text_that_calibrated_one_round_never_judges_the_next():
    texts, nothing = [f"colis {number}" for number in range(600)], examples([], "")
    early, late = (divide(nothing, nothing, examples(audit, "a"), None) for audit in (texts[:300], texts[::-1]))
    assert keys(early.calibration) < keys(late.calibration)
    assert 350 < len(late.comparison.texts) < 450


def test_only_rows_drawn_at_random_calibrate():
    audit = examples([f"audit {number}" for number in range(30)], "a")
    audit.labels[::2] = [("untaught",)] * 15
    rows = divide(examples(["drawn", "other"], "a"), examples(["ambiguous"], "a"), audit, None, seen=["Other"])
    calibration = for_calibration(rows, examples(["drawn", "ambiguous", "other"], "a"))
    assert calibration.texts[0] == "drawn"
    assert {text.split()[0] for text in calibration.texts[1:]} == {"audit"}
    assert set(calibration.labels) == {("a",)}
