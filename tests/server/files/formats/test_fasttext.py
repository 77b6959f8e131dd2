import pytest

from affineur.files import open_rows, read_examples


@pytest.mark.parametrize("name", ["t.txt", "t.train", "t.tsv", "t.csv", "t"])
def test_fasttext_labels_are_no_part_of_the_text(saved, name):
    path = saved(name, "sans rien\n__label__a un, deux\n__label__a\t__label__b trois\nquatre __label__c\n")
    with open_rows(path) as rows:
        assert [row.text for row in rows] == ["sans rien", "un, deux", "trois", "quatre"]
    assert read_examples(path, multi_label=True).labels == [("a",), ("a", "b"), ("c",)]


def test_a_table_may_hold_fasttexts_names(saved):
    assert read_examples(saved("t.txt", "text\tlabel\nun\t__label__a\n")).labels == [("__label__a",)]
