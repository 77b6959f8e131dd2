import shutil

from typer.testing import CliRunner

from affineur.cli import app
from tests import queues


def test_the_demo_fills_a_queue_of_its_own_and_prints_the_pages_address(bundle, tmp_path, monkeypatch):
    copy = shutil.copytree(bundle, tmp_path / "demo" / "bundle")
    started = []
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setattr("affineur_export.demo.demo_bundle", lambda: copy)
    monkeypatch.setattr("affineur.api.server.run", lambda settings, greeting: started.append((settings, greeting)))
    for _ in range(2):
        CliRunner().invoke(app, ["demo"], catch_exceptions=False)
    settings, greeting = started[-1]
    assert "http://here/annotate" in greeting("http://here")
    assert not (tmp_path / "affineur" / "queue.db").exists()
    with queues.application(copy, settings.db) as client:
        assert len(queues.lease(client)) == 10
        assert queues.stats(client)["pending"] == 201
