import threading

import pytest

from affineur.annotation import cleaning
from affineur.text.cleaning import RULES_VERSION
from tests import queues

SIGNED = "Mon colis est perdu.\n\n-- \nAnaïs Roy"
LONG_THREAD = "Ma facture est fausse.\n\n-- \nAnaïs Roy\n" + "> une ligne de plus\n" * 7_000


@pytest.mark.parametrize("version", [0, RULES_VERSION])
def test_texts_stay_as_they_came_and_a_lease_adds_what_the_model_reads(bundle, db, tmp_path, version):
    with queues.application(queues.edited(bundle, tmp_path / "b", cleaning=version), db) as client:
        queues.add(client, [SIGNED, LONG_THREAD, "Une seule ligne."])
        leased = queues.work_through(client, lambda _: "livraison")
        assert [row["text"] for row in queues.labelled(client)] == [SIGNED, LONG_THREAD, "Une seule ligne."]
    shown = {item["text"]: item["cleaned"]["text"] for item in leased if item["cleaned"]}
    assert shown == ({SIGNED: "Mon colis est perdu.", LONG_THREAD: "Ma facture est fausse."} if version else {})


def test_the_server_answers_while_a_lease_is_being_cleaned(bundle, tmp_path, monkeypatch):
    statuses = []

    def probe_meanwhile(text, version):
        other = threading.Thread(target=lambda: statuses.append(client.get("/v1/queue/stats").status_code))
        other.start()
        other.join(60)
        statuses.append("cleaned")
        return text

    monkeypatch.setattr(cleaning, "cleaned", probe_meanwhile)
    with queues.application(bundle, str(tmp_path / "q.db")) as client, client:  # one event loop for all its requests
        queues.add(client, [SIGNED])
        queues.lease(client)
    assert statuses == [200, "cleaned"]
