import json
import tracemalloc

import numpy as np
import pytest
from typer.testing import CliRunner

from affineur.active.strategies import Pool, select
from affineur.batch import ranking, streaming
from affineur.batch.output import ClassifiedRow
from affineur.cli import app
from affineur.errors import InputError
from affineur.files import Row, open_rows
from tests import support


def rank(*arguments):
    outcome = CliRunner().invoke(app, ["rank", *map(str, arguments)], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return [json.loads(line) for line in outcome.stdout.splitlines()]


def streamed(pool, size=16, cells=dict):
    """Cut a pool into chunks whose rows hold only their index."""
    for start in range(0, len(pool.margins), size):
        rows = np.arange(len(pool.margins))[start : start + size]
        classified = [ClassifiedRow(Row(row, "", cells(), "un", None, None), result=True) for row in rows.tolist()]
        yield streaming.Chunk(classified, Pool(pool.margins[rows], pool.entropies[rows], pool.vectors[rows]))


@pytest.fixture
def pool(monkeypatch):
    """Ten times the shortlist, with many ties, and vectors in five distant clusters of a hundred rows."""
    monkeypatch.setattr(ranking, "SHORTLIST", 50)
    rng = np.random.default_rng(0)
    vectors = np.repeat(100 * np.eye(5), 100, axis=0) + rng.normal(size=(500, 5))
    return Pool(rng.random(500).round(2), rng.random(500).round(2), vectors)


@pytest.mark.parametrize("strategy", ["margin", "entropy", "diversity", "margin-diversity"])
def test_a_file_is_ranked_like_a_list(bundle, classifier, tmp_path, monkeypatch, strategy):
    monkeypatch.setattr(streaming, "CHUNK_ROWS", 16)
    source = support.write_csv(tmp_path / "t.csv", [("", "blank"), *support.tickets()[:80]])
    printed = rank(bundle, source, "-k", 5, "--strategy", strategy)
    expected = classifier.rank(support.texts(80), 5, strategy)
    assert [line["index"] - 1 for line in printed] == [each.index for each in expected]
    assert [line["entropy"] for line in printed] == pytest.approx([each.entropy for each in expected], abs=1e-4)


def test_without_k_every_row_is_written_and_blank_ones_come_last(bundle, tmp_path):
    source = support.write_csv(tmp_path / "t.csv", [("", "blank"), *support.tickets()[:30]])
    rank(bundle, source, "--out", out := tmp_path / "out.parquet")
    with open_rows(out) as rows:
        *found, last = [row.cells for row in rows]
    assert sorted((row["text"], row["label"]) for row in found) == sorted(support.tickets()[:30])
    assert [row["rank"] for row in found] == list(range(1, 31))
    assert [row["margin"] for row in found] == sorted(row["margin"] for row in found)
    assert (last["label"], last["rank"], last["error"]) == ("blank", None, "the text is empty")


@pytest.mark.parametrize(
    ("strategy", "k"), [("margin", 7), ("margin", 60), ("margin", None), ("entropy", 7), ("margin-diversity", 7)]
)
def test_dropping_rows_early_changes_nothing(pool, strategy, k):
    picked = [classified.row.index for classified in ranking.ranked(streamed(pool), k, strategy, seed=0)]
    assert picked == select(pool, k, strategy, np.random.default_rng(0)).tolist()


def test_large_rows_wait_on_disk(pool, monkeypatch):
    monkeypatch.setattr(ranking, "SHORTLIST", 500)
    chunks = streamed(pool, size=4, cells=lambda: {"history": [bytes(100_000)]})
    tracemalloc.start()
    try:
        picked = list(ranking.ranked(chunks, 7, "margin", seed=0))
        assert tracemalloc.get_traced_memory()[1] < 10e6  # the rows take 50 MB
    finally:
        tracemalloc.stop()
    assert [classified.row.index for classified in picked] == select(
        pool, 7, "margin", np.random.default_rng(0)
    ).tolist()
    assert picked[0].row.cells == {"history": [bytes(100_000)]}


def test_diversity_remembers_the_start_of_a_long_file(pool):
    picked = [classified.row.index for classified in ranking.ranked(streamed(pool), 5, "diversity", seed=0)]
    assert sorted(row // 100 for row in picked) == [0, 1, 2, 3, 4]


def test_random_picks_favour_no_part_of_the_file(pool):
    picked = [each.row.index for seed in range(100) for each in ranking.ranked(streamed(pool), 10, "random", seed)]
    assert np.bincount(np.array(picked) // 100) == pytest.approx([200] * 5, abs=50)


def test_a_seed_repeats_a_random_ranking(bundle, unseen):
    first, again, other = (rank(bundle, unseen, "-k", 5, "--strategy", "random", "--seed", seed) for seed in (1, 1, 2))
    assert [line["index"] for line in first] == [line["index"] for line in again] != [line["index"] for line in other]


@pytest.mark.parametrize("options", [[], ["-k", 3, "--strategy", "diversity"]])
def test_a_file_of_blank_texts_is_refused(bundle, tmp_path, options):
    with pytest.raises(InputError, match="holds no text"):
        rank(bundle, support.write_csv(tmp_path / "t.csv", [("", "a")]), *options)


def test_diversity_without_k_is_refused_before_anything_is_loaded():
    with pytest.raises(InputError, match="needs a k"):
        rank("absent", "absent.csv", "--strategy", "diversity")
