"""The demo's bundle, built from the tiny base and a few of the sample tickets."""

import json
import re

from affineur import clean
from affineur.bundle import folder_state, read_bundle
from affineur.cli.demo import TEXTS
from affineur_export import demo
from tests import support


def test_the_demo_builds_once_and_keeps_some_tickets_for_its_queue(base, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "BASE", str(base))
    monkeypatch.setattr(demo, "SAMPLE_TICKETS", support.write_csv(tmp_path / "few.csv", support.tickets()[:42]))
    monkeypatch.setattr(demo, "user_cache_path", lambda _: tmp_path)
    bundle = demo.demo_bundle()
    built = folder_state(bundle)
    learnt, unseen = demo.sample_tickets()
    assert (
        read_bundle(bundle).manifest.provenance.learnt.holds(learnt.texts + unseen.texts).tolist()
        == [True] * 36 + [False] * 6
    )
    assert demo.demo_bundle() == bundle
    assert folder_state(bundle) == built


def test_the_readme_sends_the_demos_request_which_starts_with_an_e_mail():
    body = re.search(r"-d '(.*?)'\n```", (support.ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert json.loads(body)["texts"] == TEXTS
    assert clean(TEXTS[0]) == "Mon colis devait arriver mardi, toujours rien."
