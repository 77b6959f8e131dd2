import json
import re
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from affineur.active.strategies import STRATEGIES
from affineur.cli import app
from affineur.errors import InputError
from affineur.types import Columns
from affineur_bench.simulation import builds, datasets
from affineur_bench.simulation.replay import StudyPlan, replay, study
from tests import support

EVERY = ("queue", *STRATEGIES)


def simulate(*arguments):
    return CliRunner().invoke(app, ["simulate", "--threads", "1", *map(str, arguments)], catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def digits():
    return datasets.built_in("digits")


def test_the_reference_study_is_reproduced():
    strategies = ("--strategy", "entropy", "--strategy", "margin-diversity")
    found = json.loads(simulate("--dataset", "digits", "--budget", 50, *strategies, "--json"))
    assert found["budgets"] == [10, 20, 30, 40, 50]
    assert found["accuracy"]["random"][1::3] == pytest.approx([0.571, 0.799], abs=0.01)
    assert found["accuracy"]["entropy"][1::3] == pytest.approx([0.499, 0.687], abs=0.01)
    assert found["with_all_labels"] == pytest.approx(0.967, abs=0.01)
    assert found["against_random"]["entropy"]["below_random_at"] == [20, 30, 40, 50]
    assert found["against_random"]["margin-diversity"]["outcome"] == "better"
    assert max(found["against_random"]["margin-diversity"]["p_values"][1:]) < 0.05


@pytest.mark.parametrize("strategy", EVERY)
def test_strategies_share_their_start_and_see_only_the_labels_they_ask_for(digits, strategy):
    pool, test = digits.split(1)
    dataset = replace(
        digits, vectors=digits.vectors[[*pool, *test]], targets=digits.targets[[*pool, *test]], test_rows=540
    )
    plan = StudyPlan(strategies=EVERY, batch=15, budget=40)
    (first, _), _, (rows, _) = replay(dataset, plan, strategy, seed=1)
    assert first.tolist() == np.random.default_rng(1).choice(len(pool), 15, replace=False).tolist()
    assert len(set(rows)) == 40
    assert rows.max() < len(pool)
    hidden = np.zeros_like(dataset.targets)
    hidden[rows] = dataset.targets[rows]
    hidden[-1] = 9  # a test row, so that the number of classes stays the same
    *_, (again, _) = replay(replace(dataset, targets=hidden), plan, strategy, seed=1)
    assert again.tolist() == rows.tolist()


def test_processes_change_no_figure(digits):
    plan = StudyPlan(strategies=("random", "margin"), batch=10, budget=20, seeds=2, classifier="forest")
    np.testing.assert_equal(study(digits, plan, workers=2).accuracy, study(digits, plan, workers=1).accuracy)


def test_a_first_batch_of_one_class_is_survived():
    found = json.loads(simulate("--dataset", "breast-cancer", "--batch", 1, "--budget", 6, "--seeds", 2, "--json"))
    assert all(curve[-1] > curve[0] for curve in found["accuracy"].values())


def test_a_file_is_studied_with_a_bundle_up_to_its_last_text(headless_bundle, tmp_path):
    file = support.write_csv(tmp_path / "t.csv", [*support.tickets()[:199], ("Seul de son espèce.", "rare")])
    plot = tmp_path / "plots" / "curves.svg"
    report = simulate(file, "--model", headless_bundle, "--seeds", 2, "--plot", plot)
    assert re.search(r"labels +50 +100 +140 +overall", report)
    assert "No verdict" in report
    for name in ("random", "queue", "margin-cluster", "margin", "margin-diversity"):
        assert f"\n{name} " in report
        assert f"<!-- {name} -->" in plot.read_text()


def test_no_text_is_in_the_pool_twice_or_on_both_sides(tmp_path):
    rows = support.tickets()[:100]
    file = support.write_csv(tmp_path / "t.csv", [*rows, (rows[0][0].upper(), rows[0][1])])
    examples, test_rows = datasets.read(file, support.write_csv(tmp_path / "test.csv", rows[90:]), Columns())
    assert (examples.texts, test_rows) == (support.texts(100), 10)


@pytest.mark.parametrize("queue", [True, False])
def test_labels_are_drawn_and_built_on_and_only_random_ones_automate(queue, base, tmp_path, capsys):
    file = support.write_csv(tmp_path / "t.csv", support.tickets()[:90])
    test = support.write_csv(tmp_path / "test.csv", support.tickets()[90:150])
    builds.main(file, test, str(base), labels=70, queue=queue, draws=1, target_error=0.4, freeze=True)
    accuracy, automated = re.search(r"Mean: accuracy ([\d.]+)%, automated ([\d.]+)%", capsys.readouterr().out).groups()
    assert float(accuracy) > 25  # twice what guessing gets
    assert (float(automated) == 0) == queue


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either a labelled file or --dataset"),
        ("--dataset digits --model m", "apply to a file"),
        ("--dataset digits --plot p.doc", "must end in .png"),
        ("--dataset digits --strategy best", "Unknown strategy 'best'"),
        ("--dataset digits --strategy random", "another --strategy"),
        ("--dataset digits --budget 10", "more than --batch"),
        ("--dataset breast-cancer --batch 500 --budget 900", "smaller --batch"),
    ],
)
def test_a_study_that_makes_no_sense_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(*arguments.split())


def test_a_small_file_is_refused_before_any_model_is_loaded(tmp_path):
    with pytest.raises(InputError, match="at least 50 different texts"):
        simulate(support.write_csv(tmp_path / "t.csv", support.tickets()[:20]), "--model", tmp_path / "absent")
