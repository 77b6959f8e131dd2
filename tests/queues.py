"""Empty databases of both kinds, and short ways to talk to a queue. `.ci/with-postgresql` provides the second kind."""

import json
import os
import secrets
import shutil
from contextlib import closing, contextmanager

import psycopg
import sqlalchemy as sa
from starlette.testclient import TestClient
from typer.testing import CliRunner

from affineur.annotation.store import tables
from affineur.annotation.store.queue import on_lease
from affineur.api.app import create_app
from affineur.cli import app
from affineur.serving.service import Service
from affineur.serving.settings import Settings
from affineur.types import Result
from tests import support

KINDS = ("sqlite", "postgresql")
FLAGGED = Result("a", 0.5, 0, True, ["ambiguous"], False, 1, [], None)


@contextmanager
def empty_database(kind, folder):
    """Yield a value for --db."""
    if kind == "sqlite":
        yield str(folder / "queue.db")
        return
    url = os.environ.get("AFFINEUR_TEST_POSTGRESQL")
    schema = f"test_{secrets.token_hex(6)}"
    support.require(url, "no PostgreSQL: run the tests under .ci/with-postgresql")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        yield f"{url}?options=-csearch_path%3D{schema}"
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@contextmanager
def application(bundle, db, name=None, **options):
    """Yield a client of the application, in this process. Background work runs only when the test calls `settle`."""
    with closing(Service(Settings(bundle, threads=1, db=db, queue=name, **options))) as service:
        client = TestClient(create_app(service), base_url="http://127.0.0.1")
        client.service = service
        try:
            yield client
        finally:
            service.queue_worker.stop()


def edited(bundle, folder, **changes):
    """Copy a bundle, with other values in its manifest."""
    shutil.copytree(bundle, folder)
    (folder / "manifest.json").write_text(json.dumps(json.loads((bundle / "manifest.json").read_text()) | changes))
    return folder


def recalibrated(bundle, folder):
    """Copy a bundle, with other temperatures."""
    variant = json.loads((bundle / "manifest.json").read_text())["variants"]["cpu"]
    temperatures = variant["calibration"]["temperatures"]
    temperatures |= {stage: [3 * value for value in values] for stage, values in temperatures.items()}
    return edited(bundle, folder, variants={"cpu": variant})


def command(db, *arguments):
    """Run `affineur queue` in this process."""
    return CliRunner().invoke(app, ["queue", *map(str, arguments), "--db", db], catch_exceptions=False)


def classify(client, texts):
    response = client.post("/v1/classify", json={"texts": texts})
    assert response.status_code == 200
    return response.json()["results"]


def stored_texts(client):
    """Return the texts of every queue."""
    with queue_service(client).queue.reading() as transaction:
        return set(transaction.values(sa.select(tables.texts.c.text)))


def queue_service(client):
    return client.service.queue_worker.open()


def settle(client):
    """Do all the background work that is waiting."""
    while queue_service(client).work():
        pass
    queue_service(client).rank()


def post(client, path, **body):
    response = client.post(f"/v1/queue/{path}", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def add(client, texts, prefix="T"):
    """Add texts under the ids T-0, T-1 and so on."""
    return post(client, "items", items=[{"id": f"{prefix}-{at}", "text": text} for at, text in enumerate(texts)])


def lease(client, annotator="ana", k=10):
    return post(client, "leases", annotator=annotator, k=k)["items"]


def label(client, id_, value, annotator="ana"):
    return post(client, "labels", annotator=annotator, labels=[{"id": id_, "label": value}])


def undo(client, id_, annotator="ana"):
    return post(client, "labels", annotator=annotator, labels=[{"id": id_, "undo": True}])


def expire(client):
    expire_in(queue_service(client).queue)


def expire_in(queue):
    """Let every lease run out."""
    with queue.writing() as transaction:
        transaction.execute(tables.texts.update().where(on_lease(transaction)).values(held_until=transaction.now))


def labelled(client, **query):
    return [json.loads(line) for line in client.get("/v1/queue/labels", params=query).iter_lines()]


def stats(client):
    response = client.get("/v1/queue/stats")
    assert response.status_code == 200, response.text
    return response.json()


def work_through(client, label_of, annotator="ana", k=100):
    """Label until nothing is left, and return the leased items."""
    seen = []
    while items := lease(client, annotator, k):
        answers = [{"id": item["id"], "label": label_of(item["text"])} for item in items]
        post(client, "labels", annotator=annotator, labels=answers)
        seen += items
    return seen
