"""No stored text holds up the others."""

import json
import shutil

import pytest

from affineur import Classifier
from affineur.annotation import inference
from affineur.annotation.service import STEP_TEXTS
from affineur.bundle import read_bundle, seal
from affineur.engine.job import Priority
from affineur.errors import InferenceError
from tests import queues, support
from tests.queues import add, command, settle, stats


@pytest.fixture
def fragile(plain_bundle, tmp_path):
    """Its tokenizer gives the word POISON an id that its graph lacks."""
    folder = shutil.copytree(plain_bundle, tmp_path / "fragile")
    bundle = read_bundle(folder)
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary_ends = max(len(tokenizer["model"]["vocab"]), *(each["id"] + 1 for each in tokenizer["added_tokens"]))
    poison = {"id": vocabulary_ends, "content": "POISON", "special": False}
    tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | poison)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return seal(bundle).path


def test_a_text_on_which_the_model_fails_holds_up_no_other_and_can_be_labelled(fragile, plain_bundle, db, tmp_path):
    texts = support.texts(STEP_TEXTS + 20)
    texts[3] = "Un POISON"
    texts[200] = "Un autre POISON"
    command(db, "add", support.write_csv(tmp_path / "t.csv", [[text] for text in texts], ["text"]))
    with queues.application(fragile, db) as client:
        settle(client)
        assert add(client, ["POISON encore", "Bonjour"])["added"] == 2
        assert (stats(client)["unscored"], stats(client)["failed"]) == (0, 3)
        assert len(queues.work_through(client, lambda _: "compte")) == len(texts) + 2
    with queues.application(plain_bundle, db) as client:
        settle(client)
        assert (stats(client)["unscored"], stats(client)["failed"]) == (0, 0)


def test_the_longest_pairs_that_a_queue_takes_are_scored_at_the_next_start(plain_bundle, tmp_path):
    pairs = [("语" * 8000, "言" * 8000), (" " * 33_000 + "mot " * 4000, " " * 33_000 + "colis " * 2000)]
    db = str(tmp_path / "queue.db")
    file = tmp_path / "pairs.jsonl"
    file.write_text("".join(json.dumps({"text": text, "text_pair": pair}) + "\n" for text, pair in pairs))
    command(db, "add", file)
    with queues.application(plain_bundle, db) as client:
        settle(client)
        figures = stats(client)
    assert (figures["pending"], figures["unscored"], figures["failed"]) == (2, 0, 0)


def test_no_text_is_blamed_for_a_model_that_fails_on_all(plain_bundle):
    with Classifier(plain_bundle, threads=1) as closed:
        pass
    with pytest.raises(InferenceError):
        inference.score(closed, support.texts(4), Priority.BULK)
