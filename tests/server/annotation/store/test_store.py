import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from affineur.annotation.options import display_name, locate
from affineur.annotation.store import scoring, tables
from affineur.annotation.store.database import Database
from affineur.errors import InputError, NotFoundError
from tests import queues, support
from tests.queues import add, labelled, lease, queue_service, settle, stats


def test_processes_that_start_together_migrate_once_to_the_declared_tables(db):
    code = (
        "import sys; from affineur.annotation.options import locate; "
        "from affineur.annotation.store.database import Database; input(); Database(locate(sys.argv[1]))"
    )
    starters = [subprocess.Popen([sys.executable, "-c", code, db], stdin=subprocess.PIPE) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda starter: starter.communicate(b"\n"), starters))
    assert [starter.returncode for starter in starters] == [0, 0, 0]
    with closing(Database(locate(db), read_only=True)) as database, database.transaction(write=False) as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_reading_creates_nothing(db, tmp_path):
    for _ in range(2):
        with pytest.raises(NotFoundError, match="no queue"):
            Database(locate(db), read_only=True)
    assert list(tmp_path.iterdir()) == []


def test_a_newer_schema_stops_the_queue_and_not_classification(client):
    with queue_service(client).queue.writing() as transaction:
        transaction.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    response = client.get("/v1/queue/stats")
    assert response.status_code == 503
    assert "Upgrade" in response.json()["detail"]
    assert client.post("/v1/classify", json={"texts": ["merci"]}).status_code == 200


def test_a_new_model_scores_the_pool_again_and_versions_are_never_mixed(bundle, plain_bundle, db):
    texts = support.texts(600)
    with queues.application(bundle, db) as old, queues.application(plain_bundle, db) as new:
        add(old, texts)
        queues.label(old, "T-0", "compte")
        assert stats(old)["unscored"] == 0
        model = new.service.classifier
        assert (stats(new)["unscored"], stats(new)["model"], len(labelled(new))) == (600, model.version, 1)
        add(old, ["Un texte que note l’ancien modèle"], "late")
        assert not queue_service(old).work()
        assert stats(new)["unscored"] == 601
        for item in lease(new, k=30):  # part of the pool has been scored by now
            if item["top"]:
                assert item["top"][0]["probability"] == pytest.approx(
                    model.classify([item["text"]])[0].probability, 1e-3
                )
        assert 0 < stats(new)["unscored"] < 601
    with queues.application(plain_bundle, db) as restarted:
        assert 0 < stats(restarted)["unscored"] < 601
        settle(restarted)
        assert stats(restarted)["unscored"] == 0
        with queue_service(restarted).queue.reading() as transaction:
            [row] = scoring.load(transaction, [transaction.texts_by_id(["T-5"])["T-5"].id]).values()
        expected = restarted.service.classifier.embed([texts[5]])
        assert len(row.vector) == 2 * expected.size
        np.testing.assert_allclose(scoring.read_vectors([row.vector]), expected, atol=0.01)


def test_another_task_gets_its_own_queue(bundle, multi_label_bundle, db):
    with queues.application(bundle, db) as tickets, queues.application(multi_label_bundle, db) as other:
        add(tickets, support.texts(5))
        add(other, ["Le même id, un autre texte"])
        assert [item["text"] for item in lease(other)] == ["Le même id, un autre texte"]
        assert (stats(tickets)["pending"], stats(tickets)["leased"]) == (5, 0)


def test_a_named_queue_refuses_another_task(bundle, multi_label_bundle, db):
    with queues.application(bundle, db, name="q") as one, queues.application(multi_label_bundle, db, name="q") as two:
        stats(one)
        response = two.get("/v1/queue/stats")
        assert response.status_code == 409
        assert "another task" in response.json()["detail"]


def test_the_default_database_does_not_depend_on_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    assert locate(None) == tmp_path / "data" / "affineur" / "queue.db"
    assert locate("sqlite:///here.db") == locate("here.db") == tmp_path / "here.db"
    assert locate("sqlite:////var/q.db") == Path("/var/q.db")
    Database(locate(None)).close()
    assert locate(None).stat().st_mode & 0o077 == 0
    for unusable in ("mysql://u:hunter2@h/d", "sqlite://", ":memory:"):
        with pytest.raises(InputError, match="--db takes"):
            locate(unusable)


@pytest.mark.parametrize("url", ["u:hunter2@h:5/d", "u:hun@ter?2@h:5/d", "h:5/d?user=u&password=hun@ter2"])
def test_a_databases_name_holds_no_password(url):
    assert display_name(locate(f"postgres://{url}")) == "postgresql://h:5/d"
