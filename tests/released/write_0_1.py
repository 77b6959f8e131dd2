"""Wrote the fixtures of release 0.1.0. They stay as they are, so this is a record of how they were made.

From a checkout of commit ac23501, with the `checkpoint` that its tests build:

    bash .ci/with-postgresql python write_0_1.py CHECKPOINT OUT
"""

import json
import os
import random
import re
import subprocess
import sys
import tarfile
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from affineur import Classifier
from affineur_export.exits import heads
from affineur_export.export import Options, export
from tests import queues, support

TRUTH = dict(support.tickets())
AWKWARD = ["Quoi\u00a0? L’été… 😡 <s>barré</s>", ("Colis ouvert.", "Un échange ?"), "J’attends mon colis. " * 200]


def write_bundle(checkpoint, folder):
    heads.WORD_SIZE, heads.WIDTH = 16, 96  # a narrow exit, to keep the fixture small
    unseen = support.write_csv(folder / "unseen.csv", support.tickets()[900:])
    options = Options(data=unseen, texts=checkpoint / "train.jsonl", precision="int8", target_error=0.15)
    export(str(checkpoint), folder / "bundle", options)
    unseen.unlink()
    texts = support.texts()[900:980] + AWKWARD
    with Classifier(folder / "bundle") as classifier:
        results = {depth: list(map(asdict, classifier.classify(texts, depth))) for depth in ("adaptive", "full")}
        return {"version": classifier.version, "texts": texts, "results": results}


def write_queue(bundle, db):
    random.seed(0)
    with queues.application(bundle, db, collect=True) as client:
        queues.add(client, support.texts()[900:1020])
        pair = {"id": "pair", "text": "Objet", "text_pair": "Mon colis", "metadata": {"canal": "e-mail"}}
        queues.post(client, "items", items=[pair, {"id": "copy", "text": support.texts()[900]}])
        client.post("/v1/classify", json={"texts": support.texts()[1020:1060]})
        queues.settle(client)
        corrected, unmatched, skipped, undone, *_ = leased = queues.lease(client, "ana", 80)
        answers = [{"id": item["id"], "label": TRUTH.get(item["text"], "compte")} for item in leased]
        answers[1:3] = [{"id": unmatched["id"], "none": True}, {"id": skipped["id"], "label": None}]
        queues.post(client, "labels", annotator="ana", labels=answers)
        queues.post(client, "labels", annotator="ana", labels=[{"id": undone["id"], "undo": True}])
        queues.label(client, corrected["id"], "resiliation", "bob")
        queues.label(client, "pair", "livraison", "bob")
        client.post("/v1/admin/labels/renames", json={"label": "compte", "to": "profil"}).raise_for_status()
        queues.settle(client)
        ids = [item["id"] for item in (corrected, unmatched, skipped, undone)]
        history = {id_: client.get("/v1/queue/history", params={"id": id_}).json() for id_ in ids}
        return {"labelled": queues.labelled(client), "history": history, "stats": queues.stats(client)}


def dump(url):
    """Return a PostgreSQL database as statements that create it in the current schema."""
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
    statements = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.sub(r"(?m)^(SET |SELECT pg_catalog.set_config|\\|--).*\n|\bpublic\.", "", statements)


def main(checkpoint, out):
    with TemporaryDirectory() as scratch:
        folder, url = Path(scratch), os.environ["AFFINEUR_TEST_POSTGRESQL"]
        expected = write_bundle(checkpoint, folder)
        expected["sqlite"] = write_queue(folder / "bundle", str(folder / "queue.db"))
        expected["postgresql"] = write_queue(folder / "bundle", url)
        (folder / "queue.sql").write_text(dump(url))
        (folder / "expected.json").write_text(json.dumps(expected, ensure_ascii=False))
        with tarfile.open(out, "w:xz") as archive:
            for entry in sorted(folder.iterdir()):
                archive.add(entry, entry.name)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
