"""Keys, rights, and what protects a server that has none."""

import pytest

from affineur.api.access import Access, Keys
from affineur.errors import InputError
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
        assert "secret-" not in server.log.read_text()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.org"])
def test_listening_beyond_loopback_takes_a_key_or_a_flag(host):
    with pytest.raises(InputError, match="--allow-anonymous"):
        Access(Keys(), host)
    Access(Keys(["key"]), host)
    Access(Keys(), host, allow_anonymous=True)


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
