from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from affineur.annotation.label_list import LabelList
from affineur.cli import app
from affineur.errors import AffineurError
from tests import queues, support
from tests.queues import add, label, labelled, lease, settle, stats


def change(client, path="", status=200, **body):
    response = client.post(f"/v1/admin/labels{path}", json=body)
    assert response.status_code == status, response.text
    return response.json()


def test_answers_follow_a_rename_and_a_merge_and_a_merge_can_be_undone(client):
    add(client, support.texts(50))
    label(client, "T-0", "compte")
    label(client, "T-1", "livraison")
    assert client.post("/v1/queue/labels", json={"annotator": "a", "labels": [{"id": "T-2", "label": "spam"}]}).is_error
    for _ in range(2):  # each is safe to send twice
        change(client, label="spam")
        change(client, "/renames", label="compte", to="profil")
    label(client, "T-2", "spam")
    label(client, "T-3", "compte")  # from a page that was already open
    assert [row["label"] for row in labelled(client)] == ["profil", "livraison", "spam", "profil"]
    merged = change(client, "/merges", label="profil", into="livraison")
    assert client.get("/v1/admin/labels").json() == merged
    assert stats(client)["by_label"] == {"livraison": 3, "spam": 1}
    for item in queues.post(client, "leases", annotator="ana", top_k=20)["items"]:
        assert item["top"] is None or {each["label"] for each in item["top"]} == set(merged["labels"]) - {"spam"}
    change(client, label="profil", restore=True)
    assert stats(client)["by_label"] == {"profil": 2, "livraison": 1, "spam": 1}
    assert "compte" in client.get("/v1/model").json()["labels"]


def test_the_audit_judges_the_model_under_the_present_names(client, classifier):
    texts = support.texts(200)
    add(client, texts)
    said = {text: result.label for text, result in zip(texts, classifier.classify(texts, "full"), strict=True)}
    queues.work_through(client, lambda text: "livraison" if said[text] == "compte" else said[text])
    change(client, "/merges", label="compte", into="livraison")
    change(client, "/renames", label="livraison", to="colis")
    assert stats(client)["audit"]["accuracy"] == 1


def test_a_change_that_would_mix_two_meanings_is_refused(client):
    before = change(client, "/renames", label="compte", to="profil")
    assert "merge into it" in change(client, "/renames", 409, label="profil", to="livraison")["detail"]
    assert "exists" in change(client, "", 409, label="Livraison")["detail"]
    assert "now stands for 'profil'" in change(client, "", 409, label="compte")["detail"]
    change(client, "/merges", 404, label="profil", into="inconnu")
    change(client, "", 422, label=" spam")
    assert client.get("/v1/admin/labels").json() == before


def test_a_restart_finds_its_queue_after_the_labels_have_changed(headless_bundle, db):
    with queues.application(headless_bundle, db) as client:
        add(client, support.texts(30))
    options = ["--add", "spam", "--rename", "compte", "profil", "--merge", "livraison", "profil"]
    for arguments in (options, []):
        listed = CliRunner().invoke(app, ["queue", "labels", "--db", db, *arguments], catch_exceptions=False).stdout
        assert {"spam", "profil\t(also compte, livraison)"} <= set(listed.splitlines())
    with queues.application(headless_bundle, db) as client:
        settle(client)
        assert len(lease(client)) == 10
        assert len(stats(client)["labels"]) == 8


NAMES = st.sampled_from("abcdA")


@given(st.lists(st.tuples(st.sampled_from(["add", "restore", "rename", "merge"]), NAMES, NAMES), max_size=30))
def test_any_changes_leave_every_name_ever_used_with_one_meaning(changes):
    names = LabelList(["a", "b"], {})
    used = {"a", "b"}
    for action, first, second in changes:
        with suppress(AffineurError):
            arguments = [first, second] if action in ("rename", "merge") else [first]
            names = getattr(names, action)(*arguments)
        used |= set(names.labels)
        assert set(names.currents(used)) == set(names.labels)
        assert len({name.casefold() for name in names.labels}) == len(names.labels)


@pytest.mark.parametrize("to", ["a", "A"])
def test_a_label_can_take_back_its_former_name(to):
    assert LabelList(["a", "b"], {}).rename("a", "c").rename("c", to).currents("abc") == [to, "b"]
