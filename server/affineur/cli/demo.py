"""`affineur demo`"""

import json

from affineur.choices import DEFAULT_PORT
from affineur.cli.serve import PortOption

TEXTS = ["Mon colis devait arriver mardi, toujours rien.", "Bonjour, il y a un souci avec ma commande."]


def demo(port: PortOption = DEFAULT_PORT) -> None:
    """Train a French ticket classifier on built-in samples, export it and serve it. Later runs start at once."""
    from affineur.api.server import run
    from affineur.api.settings import Settings
    from affineur_export.demo import demo_bundle

    run(Settings(demo_bundle(), port=port), greeting=_greeting)


def _greeting(url: str) -> str:
    body = json.dumps({"texts": TEXTS}, ensure_ascii=False)
    return f"Try it:\n  curl {url}/v1/classify -H 'content-type: application/json' -d '{body}'"
