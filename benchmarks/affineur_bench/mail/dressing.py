"""Dresses a request as an e-mail, from the pieces in `pieces/*.toml`.

Each name there has a list of choices. A choice is a string, or `[weight, string]` if it is commoner than the others.
In it, `{{name}}` stands for another piece, and `{{name|wrap|quote}}` passes that through the filters of `layout.py`.
A name is drawn once for each mail, so the sender stays the same throughout. Two names are given: `request`, and
`other`, an earlier request on another subject. For a mail program set to English, `[english]` overrides `[default]`.
"""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from random import Random

from affineur_bench.mail.layout import FILTERS

KINDS = {
    "greeting and sign-off": "greeting_and_sign_off",
    "signature": "signature",
    "legal footer": "legal_footer",
    "quoted reply": "quoted_reply",
    "reply under or between quotes": "reply_under_or_between_quotes",
    "forwarded request": "forwarded_request",
    "Gmail's HTML": "gmail_html",
    "Outlook's HTML": "outlook_html",
    "Apple Mail's or Thunderbird's HTML": "apple_mail_or_thunderbird_html",
    "phone": "phone",
    "subject line": "subject_line",
    "everything, in plain text": "everything_in_plain_text",
    "everything, in HTML": "everything_in_html",
}
"""Each kind of dressing, and the piece that it starts from."""

ENGLISH_SHARE = 0.2
PIECES = Path(__file__).with_name("pieces")
SLOT = re.compile(r"\{\{([\w|]+)\}\}")

Choice = str | tuple[int, str]


def dress(request: str, kind: str, others: Sequence[str], random: Random) -> str:
    """Return `request` as a mail of one of the `KINDS`. It may quote one of `others`, which have other labels."""
    pieces = _pieces(english=random.random() < ENGLISH_SHARE)
    drawn = {"request": request, "other": random.choice(others)}

    def piece(name: str) -> str:
        if name not in drawn:
            drawn[name] = SLOT.sub(fill, _draw(pieces[name], random))
        return drawn[name]

    def fill(slot: re.Match[str]) -> str:
        name, *filters = slot[1].split("|")
        text = piece(name)
        for filter_name in filters:
            text = FILTERS[filter_name](text)
        return text

    return piece(KINDS[kind])


def _draw(choices: Sequence[Choice], random: Random) -> str:
    weighted = [(1, choice) if isinstance(choice, str) else choice for choice in choices]
    return random.choices([text for _, text in weighted], [weight for weight, _ in weighted])[0]


@cache
def _pieces(*, english: bool) -> dict[str, list[Choice]]:
    pieces: dict[str, list[Choice]] = {}
    for file in sorted(PIECES.glob("*.toml")):
        tables = tomllib.loads(file.read_text(encoding="utf-8"))
        pieces |= tables["default"]
        if english:
            pieces |= tables["english"]
    return pieces
