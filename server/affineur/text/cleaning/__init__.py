"""Keep what an e-mail asks, and drop its dressing: markup, history, signatures, footers and courtesies."""

from affineur.types import Text

RULES_VERSION = 1
"""What a new bundle records. A released version's rules never change, as bundles are calibrated on their output."""

ATTACHED_MARK = "---------- Attached message ---------"
"""The line above a message that was forwarded as an attachment. It ends the history of the one before."""


def clean(text: str) -> str:
    """Return what an e-mail asks, in French or English, without its dressing.

    A plain text of one line is returned as it is. No text is cleaned to nothing. Time is linear in the length.
    """
    if "\n" not in text and "<" not in text and "\r" not in text:
        return text
    # Compiling the rules takes a moment, which a process that sees no mail need not spend.
    from affineur.text.cleaning.mail import request_of

    return request_of(text)


def cleaned(text: Text, version: int) -> Text:
    """Clean a text, or each half of a pair, with the rules that a bundle records. Version 0 cleans nothing."""
    if not version:
        return text
    if isinstance(text, str):
        return clean(text)
    return clean(text[0]), clean(text[1])
