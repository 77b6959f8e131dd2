"""Real servers, in processes of their own."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests import support
from tests.queues import add, labelled, stats

TRUTH = dict(support.tickets())


def test_32_annotators_across_a_kill_get_no_text_twice_and_lose_no_label(bundle, db, tmp_path):
    handed = []
    acknowledged = {}
    over = threading.Event()
    address = [None]
    http = httpx.Client(trust_env=False, timeout=60, limits=httpx.Limits())

    def send(path, **body):
        """Try until a server answers, as a browser does."""
        while not over.is_set():
            try:
                return http.post(address[0].join(f"/v1/queue/{path}"), json=body).raise_for_status().json()
            except httpx.TransportError:
                over.wait(0.2)
        raise TimeoutError

    def annotate(name):
        while items := send("leases", annotator=name, k=3)["items"]:
            handed.extend(item["id"] for item in items)
            for item in items:
                send("labels", annotator=name, labels=[{"id": item["id"], "label": TRUTH[item["text"]]}])
                acknowledged[item["id"]] = (name, TRUTH[item["text"]])

    def stored(client):
        return {row["id"]: (row["annotator"], row["label"]) for row in labelled(client)}

    with http, ThreadPoolExecutor(32) as pool:
        try:
            with support.serving(bundle, "--db", db, scratch=tmp_path) as first:
                add(first, support.texts(400))
                address[0] = first.base_url
                annotators = [pool.submit(annotate, f"annotator-{at}") for at in range(32)]
                support.until(lambda: len(acknowledged) >= 120 or any(each.done() for each in annotators))
                first.process.kill()
                first.process.wait()
            before = dict(acknowledged)
            assert 120 <= len(before) < 400
            with support.serving(bundle, "--db", db, scratch=tmp_path) as second:
                assert before.items() <= stored(second).items()  # before any retry can make up for a loss
                address[0] = second.base_url
                for annotator in annotators:
                    annotator.result(120)
                assert max(Counter(handed).values()) == 1
                assert stored(second) == acknowledged
                # A lease whose response died with the server is the only thing left, until it expires.
                figures = stats(second)
                assert figures["pending"] == figures["leased"] == 400 - len(acknowledged) <= 32 * 3
        finally:
            over.set()
