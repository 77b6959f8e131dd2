import pytest

from affineur.errors import InputError
from affineur.files import read_examples, read_texts


def annotation(*choices, **fields):
    result = [{"from_name": "sorte", "type": "choices", "value": {"choices": list(choices)}}] if choices else []
    return {"id": 1, "completed_by": 1, "result": result, "was_cancelled": False, "updated_at": "2027-01-01", **fields}


def task(text, *annotations):
    data = {"text": text, "label": "imported", "sorte": "imported"}
    return {"id": 1, "data": data, "annotations": list(annotations), "predictions": [annotation("predicted")]}


def test_only_the_annotation_that_counts_is_a_label(saved):
    tasks = [
        task("unseen"),
        task("skipped", annotation("a", was_cancelled=True)),
        task("corrected", annotation("b", updated_at="2027-02-01"), annotation("a")),
        task("settled", annotation("a", ground_truth=True), annotation("b", updated_at="2027-02-01")),
    ]
    examples = read_examples(path := saved("export.json", tasks))
    assert (examples.texts, examples.labels) == (["corrected", "settled"], [("b",), ("a",)])
    assert len(read_texts(path)) == 4


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("full.json", [task("both", annotation("a", "b")), task("none", annotation()), task("unseen")]),
        (
            "min.json",
            [
                {"text": "both", "intent": {"choices": ["a", "b"]}, "annotator": 1, "annotation_id": 1},
                {"text": "none", "annotator": 1, "annotation_id": 2},
                {"text": "unseen", "annotator": None, "annotation_id": None},
            ],
        ),
        ("t.csv", 'annotation_id,annotator,intent,text\n1,1,"{""choices"":[""a"",""b""]}",both\n2,1,,none\n,,,unseen'),
    ],
)
def test_an_unseen_task_is_not_a_text_without_labels(saved, name, content):
    examples = read_examples(path := saved(name, content), multi_label=True)
    assert (examples.texts, examples.labels) == (["both", "none"], [("a", "b"), ()])
    with pytest.raises(InputError, match="--multi-label"):
        read_examples(path)


def test_a_result_that_is_no_list_is_no_label(saved):
    tasks = [task("broken", annotation(result=True)), task("whole", annotation("a"))]
    assert read_examples(saved("export.json", tasks)).texts == ["whole"]
