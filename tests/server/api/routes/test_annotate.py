"""How the annotation page's files are served. static/ tests the page itself, in a browser."""

import pytest


@pytest.mark.parametrize(
    ("path", "media_type"),
    [("", "text/html"), ("/page.js", "text/javascript"), ("/page.css", "text/css"), ("/icon.svg", "image/svg+xml")],
)
def test_a_file_has_its_type_and_its_policy_and_is_not_sent_twice(server, path, media_type):
    answer = server.get(f"/annotate{path}")
    assert answer.headers["content-type"].startswith(media_type)
    assert "default-src 'self'" in answer.headers["content-security-policy"]
    assert server.get(f"/annotate{path}", headers={"If-None-Match": answer.headers["etag"]}).status_code == 304


@pytest.mark.parametrize("name", ["app.py", "%2E%2E", "..%2Fapp.py", "%00"])
def test_no_other_file_is_served(server, name):
    assert server.get(f"/annotate/{name}").json()["status"] == 404
