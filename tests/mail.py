"""Model-written mail for the tests: dressing for the sample tickets, and texts about other things."""

import itertools

OFF_TOPIC = [
    f"{subject} {verb} {place}."
    for subject, verb, place in itertools.product(
        ["Le zèbre", "Un yak géant", "Wolfgang", "Kofi le jockey", "Ce vieux wagon", "Xavier", "Un lynx", "Whitney"],
        ["joue du xylophone", "skie en zigzag", "boit du whisky", "fait du kayak", "gobe un kiwi"],
        ["au Zimbabwe", "à Kyoto", "chez Wendy", "sur Jupiter"],
    )
]
"""160 texts. The tiny model has no pretraining, and spells them in letters that it knows: it must be taught them."""

FOREIGN = [
    f"{greeting}{question}"
    for greeting, question in itertools.product(
        ["", "Привет! ", "Добрый вечер, ", "Γεια σας, ", "你好 "],
        ["какая завтра погода в Москве?", "кто выиграл матч вчера?", "πού είναι το μουσείο;", "今天 天气 怎么样"],
    )
]
"""20 texts that even the tiny model has never seen the like of."""


def as_mail(request, quoted="Votre facture est disponible."):
    """The request as an e-mail, which cleaning takes back to the request."""
    return f"Bonjour,\n\n{request}\n\nCordialement,\nMarie Lefèvre\n\nLe 3 mars 2026, la boutique a écrit :\n> {quoted}"
