import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from affineur.annotation.options import locate
from affineur.annotation.store import tables
from affineur.annotation.store.database import Database
from affineur.errors import NotFoundError
from tests.queues import queue_service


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
