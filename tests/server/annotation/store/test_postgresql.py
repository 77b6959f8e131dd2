"""A PostgreSQL that is frozen, slow, or behind PgBouncer."""

import os
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psycopg
import pytest
import sqlalchemy as sa

from affineur.annotation.options import locate
from affineur.annotation.records import Item
from affineur.annotation.store import intake, joining, tables
from affineur.annotation.store.database import Database
from affineur.annotation.store.postgresql_monitor import ANSWER_SECONDS, SLOW_SECONDS
from affineur.errors import UnavailableError
from tests import queues, support


class Relay:
    """Stands before the database. Frozen, it accepts connections and bytes and answers none, like a stopped process."""

    def __init__(self, db):
        self._target = sa.make_url(db)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = self._target.set(port=self._listener.getsockname()[1]).render_as_string(hide_password=False)
        self._gates = []
        self._open_gate()
        threading.Thread(target=self._accept, daemon=True).start()

    def freeze(self):
        self._gates[-1].clear()

    def fail_over(self):
        """Freeze the connections made so far, and serve new ones."""
        self.freeze()
        self._open_gate()

    def thaw(self):
        for gate in self._gates:
            gate.set()

    def close(self):
        self.thaw()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _open_gate(self):
        self._gates.append(threading.Event())
        self._gates[-1].set()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection((self._target.host, self._target.port))
                for source, sink in (client, server), (server, client):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=(source, sink, self._gates[-1]), daemon=True).start()

    def _copy(self, source, sink, gate):
        with source, suppress(OSError):
            while data := source.recv(65536):
                gate.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def pgbouncer(db, folder):
    """Yield the URL of a PgBouncer in transaction mode, whose clients all share one session of the server."""
    program = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
    support.require(program, "no pgbouncer")
    url = sa.make_url(db)
    search_path = url.query["options"].removeprefix("-c")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "users").write_text(f'"{url.username}" "{url.password}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n{url.database} = host={url.host} port={url.port} connect_query='SET {search_path}'\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 1\n"
    )
    user = ["--user", "nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
    folder.chmod(0o711)
    pooled = url.set(port=port, query={}).render_as_string(hide_password=False)

    def answers():
        with suppress(psycopg.OperationalError), psycopg.connect(pooled):
            return True

    with subprocess.Popen([program, "--quiet", *user, "pgbouncer.ini"], cwd=folder) as process:
        try:
            support.until(answers, 30)
            yield pooled
        finally:
            process.kill()


@pytest.fixture
def db(tmp_path):
    with queues.empty_database("postgresql", tmp_path) as url:
        yield url


@pytest.fixture
def relay(db):
    with closing(Relay(db)) as opened:
        yield opened


def ask(database, query):
    with database.transaction(write=False) as connection:
        return connection.scalar(sa.text(query))


def test_a_frozen_database_gives_every_call_a_503_and_lets_the_server_stop(plain_bundle, relay, tmp_path):
    with support.serving(plain_bundle, "--db", relay.url, "--collect", scratch=tmp_path) as client:
        queues.add(client, support.texts(20))

        def lease(number):
            # Less than the 30 seconds after which a wait for a connection would give a 503 too.
            return client.post("/v1/queue/leases", json={"annotator": f"a{number}"}, timeout=25)

        relay.freeze()
        with ThreadPoolExecutor(100) as pool:  # more than the server has threads or connections
            responses = list(pool.map(lease, range(100)))
        assert {response.status_code for response in responses} == {503}
        assert all("stopped answering" in response.text for response in responses)
        assert client.post("/v1/classify", json={"texts": ["merci"]}).status_code == 200

        relay.thaw()
        support.until(lambda: lease(0).status_code == 200, 30)

        relay.freeze()
        client.process.terminate()
        assert client.process.wait(25) == 0
    assert "Traceback" not in client.log.read_text()


def test_a_write_that_a_freeze_cuts_short_fails_and_stores_nothing(db, relay):
    with closing(Database(locate(relay.url))) as database:
        queue = joining.find(database, create=True)

        def add_across_the_freeze():
            with queue.writing() as transaction:
                intake.add(transaction, [Item("avant", "a")])
                relay.freeze()
                transaction.insert(tables.items, [{"queue_id": queue.id, "id": id_, "text_id": 1} for id_ in "bc"])

        with pytest.raises(UnavailableError, match="stopped answering"):
            add_across_the_freeze()
    with closing(Database(locate(db))) as database:
        assert ask(database, "SELECT count(*) FROM texts") == 0


def test_a_long_statement_finishes(db):
    with closing(Database(locate(db))) as database:
        assert ask(database, f"SELECT 1 FROM pg_sleep({SLOW_SECONDS + ANSWER_SECONDS + 1})") == 1


def test_connections_to_a_server_that_has_been_replaced_are_dropped(relay):
    with closing(Database(locate(relay.url))) as database:
        relay.fail_over()
        assert ask(database, "SELECT 1") == 1


def test_closing_ends_the_wait_of_other_threads(db):
    with psycopg.connect(db) as holder, ThreadPoolExecutor(1) as pool:
        database = Database(locate(db))
        holder.execute("LOCK TABLE texts")
        waiting = pool.submit(ask, database, "SELECT count(*) FROM texts")
        blocked = "SELECT 1 FROM pg_locks WHERE relation = 'texts'::regclass AND NOT granted"
        support.until(lambda: holder.execute(blocked).fetchone())
        database.close()
        with pytest.raises(UnavailableError, match="stopping"):
            waiting.result()


def test_time_outs_hold_in_each_transaction_and_leak_to_no_other_client_of_pgbouncer(db, tmp_path):
    with pgbouncer(db, tmp_path) as url, closing(Database(locate(url))) as database:
        queue = joining.find(database, create=True)
        with queue.writing() as transaction:
            intake.add(transaction, [Item("merci", "a")])
        with psycopg.connect(url, autocommit=True) as other:
            for setting in ("lock_timeout", "idle_in_transaction_session_timeout"):
                assert other.execute(f"SHOW {setting}").fetchone() == ("0",)
                other.execute(f"RESET {setting}")
                assert ask(database, f"SHOW {setting}") == "30s"
            assert other.execute("SHOW transaction_read_only").fetchone() == ("off",)
            assert other.execute("SELECT text FROM texts").fetchall() == [("merci",)]


def test_an_erased_text_leaves_the_planners_statistics(db):
    shown = "SELECT count(*) FROM pg_stats WHERE schemaname = current_schema AND histogram_bounds::text ~ 'Vasseur'"
    with closing(Database(locate(db))) as database:
        queue = joining.find(database, create=True)
        with queue.writing() as transaction:
            intake.add(transaction, [Item(name, name) for name in ("Dupont", "Martin", "Vasseur")])
            transaction.execute(sa.text("ANALYZE texts, items"))  # as autovacuum does
            transaction.execute(tables.texts.delete().where(tables.texts.c.text == "Vasseur"))
        assert ask(database, shown) == 3  # the text, and its id in two tables
        assert "write-ahead log" in database.scrub()
        assert ask(database, shown) == 0
