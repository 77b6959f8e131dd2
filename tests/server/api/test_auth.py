"""Keys, rights, and what protects a server that has none."""

import socket
from contextlib import closing

import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from affineur.api.app import create_app
from affineur.api.rights import RouteRights, needs
from affineur.serving.service import Service
from affineur.serving.settings import Settings
from tests import support

CALLS = {"classify": "/v1/classify", "annotate": "/v1/queue/leases", "admin": "/v1/queue/erasures"}


def test_each_key_opens_its_own_routes(plain_bundle, tmp_path):
    env = {f"AFFINEUR_{right.upper()}_KEY": f"secret-{right}" for right in (*CALLS, "api")}
    with support.serving(plain_bundle, "--log-requests", scratch=tmp_path, env=env) as server:
        for right, path in CALLS.items():
            assert server.post(path, json={}).status_code == 401
            for key in (*CALLS, "api", "wrong"):
                status = server.post(path, json={"x": 1}, headers={"Authorization": f"Bearer secret-{key}"}).status_code
                assert status == (422 if key in (right, "api") else 401 if key == "wrong" else 403)
        assert server.get("/label-studio/health", auth=("anyone", "secret-annotate")).status_code == 200
        assert [server.get(path).status_code for path in ("/health/ready", "/annotate", "/metrics")] == [200, 200, 401]
        for key in (*CALLS, "api"):
            rights = server.get("/v1/model", headers={"Authorization": f"Bearer secret-{key}"}).json()["rights"]
            assert rights == (list(CALLS) if key == "api" else [key])
        for path in CALLS.values():  # the body is never sent
            with socket.create_connection((server.base_url.host, server.base_url.port), 30) as caller:
                caller.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n".encode())
                assert caller.recv(12) == b"HTTP/1.1 401"
        assert "secret-" not in server.log.read_text()


def test_a_server_without_keys_gives_every_right(server):
    assert server.get("/v1/model").json()["rights"] == ["classify", "annotate", "admin"]


@pytest.fixture
def app(plain_bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with closing(Service(Settings(plain_bundle, api_key=["all"], classify_key=["classify"]))) as service:
        yield create_app(service)


def test_a_new_route_has_the_right_that_it_declares_or_is_closed(app):
    app.post("/v1/models/{name}/reload")(lambda name: name)
    app.post("/health/reset")(lambda: "reset")
    app.post("/v1/classify/settings")(needs("admin")(lambda: "set"))
    client = TestClient(app)

    def statuses(path):
        return [client.post(path, auth=("", key)).status_code for key in ("wrong", "classify", "all")]

    assert statuses("/v1/models/a/reload") == statuses("/health/reset") == [403, 403, 403]
    assert statuses("/v1/classify/settings") == statuses("/v1/classify/settings/") == [401, 403, 200]
    assert statuses("/v1/nowhere") == [404, 404, 404]
    assert statuses("/health/live") == [405, 405, 405]
    assert client.head("/v1/model").status_code == 401


def test_every_route_declares_the_documented_right(app):
    documented = {  # the first prefix that matches decides
        ("/v1/classify", "/v1/uncertainty", "/v1/embed", "/predict", "/hf"): "classify",
        ("/v1/admin", "/v1/queue/erasures"): "admin",
        ("/v1/queue", "/label-studio"): "annotate",
        ("/v1/model", "/metrics"): "any key",
        ("/health", "/annotate", "/docs", "/openapi.json"): "nothing",
    }
    rights = RouteRights(app.routes)
    for route in iter_route_contexts(app.routes):
        expected = next(need for prefixes, need in documented.items() if route.path.startswith(prefixes))
        assert {rights.need(method, route.path) for method in route.methods} == {expected}, route.path


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "localhost.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_sites_page_is_refused(server, headers):
    assert server.get("/v1/queue/labels", headers=headers).status_code == 403
    assert server.get("/v1/queue/labels", headers={"Origin": str(server.base_url).rstrip("/")}).status_code == 200
    assert server.post("/v1/queue/items", content="{}", headers={"Content-Type": "text/plain"}).status_code == 415


def test_the_reference_page_loads_nothing_from_elsewhere(server):
    assert "://" not in server.get("/docs").text
    assert server.get("/docs/swagger-ui-bundle.js").status_code == 200
