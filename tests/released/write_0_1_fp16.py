"""Wrote the fp16 bundle of release 0.1.0. It stays as it is, so this is a record of how it was made.

From a checkout of commit ac23501:

    python write_0_1_fp16.py OUT
"""

import json
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from affineur import Classifier
from affineur_export.export import Options, export
from tests import support

with TemporaryDirectory() as scratch, tarfile.open(sys.argv[1], "w:xz") as archive:
    folder = Path(scratch)
    checkpoint = support.save_random_model(folder / "model", hidden_size=32, intermediate_size=32, num_hidden_layers=2)
    export(str(checkpoint), folder / "bundle", Options(precision="fp16"))
    texts = [*support.texts(20), "J’attends mon colis. " * 200]
    with Classifier(folder / "bundle") as classifier:
        probabilities = [result.probability for result in classifier.classify(texts)]
        expected = {"version": classifier.version, "texts": texts, "probabilities": probabilities}
    (folder / "expected.json").write_text(json.dumps(expected, ensure_ascii=False))
    for name in ("bundle", "expected.json"):
        archive.add(folder / name, name)
