"""Real replicas behind nginx, with the configuration in deploy/."""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psycopg
import pytest

from tests import queues, support

KEY = {"Authorization": "Bearer test-key"}


@contextmanager
def nginx(ports, folder, faster=1):
    """Yield a client of nginx, whose time-outs are divided by `faster`."""
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    support.require(program, "no nginx")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    servers = "".join(f"server 127.0.0.1:{port};" for port in ports)
    site = (support.ROOT / "deploy/nginx.conf").read_text().replace("server affineur:8000;", servers)
    site = re.sub(r"(?<=_timeout )(\d+)s", lambda seconds: f"{int(seconds[1]) * 1000 // faster}ms", site)
    paths = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    settings = "daemon off; master_process off; pid pid; events {}"
    (folder / "nginx.conf").write_text(f"{settings} http {{ {paths}\n{site.replace('8080', address)} }}")
    command = [program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    client = httpx.Client(base_url=f"http://{address}", headers=KEY, timeout=120, trust_env=False)

    def answers():
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", client.base_url.port)):
            return True

    with subprocess.Popen(command) as process, client:
        try:
            support.until(answers, 30)
            yield client
        finally:
            process.terminate()


def test_killing_a_replica_loses_no_label_and_leases_no_text_twice(plain_bundle, tmp_path):
    with ExitStack() as stack:
        db = stack.enter_context(queues.empty_database("postgresql", tmp_path))
        options = ("--db", db, "--api-key", "test-key", "--threads", 1)
        replicas = [stack.enter_context(support.serving(plain_bundle, *options, scratch=tmp_path)) for _ in range(2)]
        front = stack.enter_context(nginx([each.base_url.port for each in replicas], tmp_path))
        assert front.get("/v1/model", headers={"X-Request-ID": "mine"}).headers["x-request-id"] == "mine"
        assert len(front.get("/v1/model").headers["x-request-id"]) == 32  # nginx's own
        label = front.get("/v1/model").json()["labels"][0]
        leased = []
        acknowledged = []
        queues.add(front, support.texts(200))
        support.until(lambda: queues.stats(front)["unscored"] == 0)

        def annotate(name):
            while ids := [item["id"] for item in queues.lease(front, name, 3)]:
                leased.extend(ids)
                queues.post(front, "labels", annotator=name, labels=[{"id": each, "label": label} for each in ids])
                acknowledged.extend(ids)
                assert front.post("/v1/classify", json={"texts": ["colis"]}).status_code == 200

        with ThreadPoolExecutor(4) as pool:
            annotators = [pool.submit(annotate, name) for name in "abcd"]
            support.until(lambda: len(acknowledged) >= 30 or any(each.done() for each in annotators))
            replicas[0].process.kill()
            before = len(acknowledged)
        assert [each.result() for each in annotators] == [None] * 4
        assert len(set(leased)) == len(leased) > before
        assert {row["id"] for row in queues.labelled(front)} == set(acknowledged)
        queues.add(front, support.texts(220)[200:], "U")
        support.until(lambda: queues.stats(front)["unscored"] == 0)  # whichever of them was doing the scoring

        with psycopg.connect(db, autocommit=True) as connection:
            connection.execute("UPDATE alembic_version SET version_num = '9999'")
        with support.serving(plain_bundle, "--db", db, scratch=tmp_path) as older:
            assert older.get("/v1/queue/stats").status_code == 503
            assert older.post("/v1/classify", json={"texts": ["colis"]}).status_code == 200


@pytest.fixture(scope="module")
def pair(plain_bundle, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("pair")
    with support.serving(plain_bundle, scratch=scratch) as one, support.serving(plain_bundle, scratch=scratch) as two:
        yield one, two


@contextmanager
def frozen(replica):
    replica.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        replica.process.send_signal(signal.SIGCONT)


def classify(front, texts=("colis",)):
    return front.post("/v1/classify", json={"texts": texts}, timeout=30).status_code


def test_requests_avoid_a_replica_that_drops_packets(pair, tmp_path):
    # Once a listener's backlog is full, the kernel drops the packets of new connections.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as deaf, socket.create_connection(deaf.getsockname()):
        ports = [deaf.getsockname()[1], pair[0].base_url.port]
        with nginx(ports, tmp_path, faster=5) as front:
            assert [classify(front) for _ in range(6)] == [200] * 6


def test_requests_avoid_a_replica_that_hangs(pair, tmp_path):
    with nginx([each.base_url.port for each in pair], tmp_path, faster=5) as front:
        assert [classify(front) for _ in pair] == [200, 200]  # nginx now keeps a connection to each
        with frozen(pair[0]):
            assert [classify(front) for _ in range(6)] == [200] * 6


def test_a_batch_may_take_longer_than_a_single_text(pair, tmp_path):
    with nginx([pair[0].base_url.port], tmp_path, faster=30) as front, ThreadPoolExecutor() as pool:
        with frozen(pair[0]):
            batch = pool.submit(classify, front, support.texts(200))
            time.sleep(0.5)
            assert classify(front) == 504
        assert batch.result() == 200
