import json
from statistics import fmean

import pytest
from typer.testing import CliRunner

from affineur import Classifier
from affineur.files import read_texts
from affineur.types import duplicate_key
from affineur_bench.mail.__main__ import OFF_TOPIC, TICKETS, app
from affineur_bench.mail.dressing import KINDS
from tests import support


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_the_bare_figures_are_the_classifiers_own(bundle, tmp_path):
    rows = support.tickets()[900:912]
    data = tmp_path / "data.csv"
    support.write_csv(data, rows)
    with Classifier(bundle) as classifier:
        results = classifier.classify([text for text, _ in rows], "full")

    report = json.loads(run(bundle, "--data", data, "--off-topic", data, "--depth", "full", "--json").stdout)

    assert list(report["dressing"]) == ["bare", *KINDS]
    bare = report["dressing"]["bare"]
    assert bare["accuracy"] == fmean(result.label == label for result, (_, label) in zip(results, rows, strict=True))
    assert bare["unflagged"] == fmean(not result.needs_review for result in results)
    assert bare["layers"] == results[0].layers
    assert list(report["off_topic_unflagged"]) == ["all"]
    assert report["off_topic_unflagged"]["all"]["bare"] == bare["unflagged"]


def test_the_tables_list_each_kind_of_dressing_and_of_off_topic_mail(bundle):
    dressing, off_topic = run(bundle, "--rows", 6).stdout.strip().split("\n\n")[1:]
    assert [line.split(" | ")[0] for line in dressing.splitlines()[3:]] == [f"| {kind}" for kind in KINDS]
    total, *by_kind = (int(line.split(" | ")[1]) for line in off_topic.splitlines()[2:])
    assert total == sum(by_kind) == 6


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("--data", "text,label\nOù est mon colis ?,livraison\n", "all have one label"),
        ("--data", "text,label\nIl pleut.,météo\n", "labels that the model lacks"),
        ("--off-topic", "text,kind\n", "holds no text"),
    ],
)
def test_an_unusable_file_gets_a_clear_error(bundle, tmp_path, option, content, message):
    file = tmp_path / "rows.csv"
    file.write_text(content, encoding="utf-8")
    result = run(bundle, option, file)
    assert result.exit_code == 1
    assert message in result.stderr


def test_no_text_is_a_copy_of_another_or_of_a_sample_ticket():
    keys = [duplicate_key(text) for text in read_texts(TICKETS) + read_texts(OFF_TOPIC)]
    assert len(set(keys)) == len(keys)
    assert set(keys).isdisjoint(duplicate_key(text) for text, _ in support.tickets())
