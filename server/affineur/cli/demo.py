"""`affineur demo`"""

import json
from pathlib import Path

from affineur.annotation.options import data_folder
from affineur.cli.options import PortOption
from affineur.types import DEFAULT_PORT, Text

TEXTS = [
    "Bonjour,\n\nMon colis devait arriver mardi, toujours rien.\n\nCordialement,\nMarie Lefèvre\n\n"
    "Le 3 mars, la boutique a écrit :\n> Votre facture est disponible.",
    "Prenez-vous des stagiaires en février ?",
]
"""An e-mail that can be automated, and an off-topic text."""


def demo(port: PortOption = DEFAULT_PORT) -> None:
    """Build a French ticket classifier from built-in samples, and serve it. Later runs start at once."""
    from affineur.api.server import run
    from affineur.serving.settings import Settings
    from affineur_export.demo import demo_bundle, sample_tickets

    bundle = demo_bundle()
    db = data_folder() / f"{bundle.parent.name}.db"  # not the default one, so that real texts never join the samples
    _, unseen = sample_tickets()
    _fill(db, unseen.texts)
    run(Settings(bundle, port=port, db=str(db), log_format="text"), greeting=_greeting)


def _fill(db: Path, texts: list[Text]) -> None:
    from affineur.annotation.offline import open_queue

    with open_queue(str(db), None, "create") as queue:
        queue.add_texts(texts)


def _greeting(url: str) -> str:
    body = json.dumps({"texts": TEXTS}, ensure_ascii=False)
    return (
        f"Try it:\n  curl {url}/v1/classify -H 'content-type: application/json' -d '{body}'\n"
        f"Label the tickets that it finds hardest:\n  {url}/annotate"
    )
