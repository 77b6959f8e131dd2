"""The demo's bundle, built from the tiny base and a few of the sample tickets."""

import shutil

from affineur.bundle import folder_state
from affineur_export import demo
from tests import support


def test_the_demo_builds_only_what_its_cache_lacks(base, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "BASE", str(base))
    monkeypatch.setattr(demo, "SAMPLE_TICKETS", support.write_csv(tmp_path / "few.csv", support.tickets()[:60]))
    monkeypatch.setattr(demo, "user_cache_path", lambda _: tmp_path)
    bundle = demo.demo_bundle()
    built = folder_state(bundle)
    held_out = bundle.parent / "checkpoint/held_out.jsonl"
    queued_texts = held_out.read_text()

    shutil.rmtree(held_out.parent)  # the largest folder, and so the first that someone short of disk deletes
    assert demo.demo_bundle() == bundle
    assert held_out.read_text() == queued_texts
    assert folder_state(bundle) == built

    trained = held_out.stat().st_mtime_ns
    demo.demo_bundle()
    assert held_out.stat().st_mtime_ns == trained
