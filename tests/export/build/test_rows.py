import numpy as np

from affineur.bundle.digests import TextSet
from affineur.tasks import SingleLabel
from affineur.text.cleaning import RULES_VERSION
from affineur.types import Columns, Examples
from affineur_export.build.folds import split
from affineur_export.build.rows import Rows

LABELS = ["carte_perdue", "LABEL_1", "LABEL_2", "42"]


def test_no_text_that_a_fold_learns_quotes_one_that_judges_it():
    texts = [f"colis <{number}>" for number in range(800)]
    examples = Examples(texts, [(LABELS[number % 4],) for number in range(800)], Columns())
    rng = np.random.default_rng(0)
    folds = split(examples, None, TextSet(), RULES_VERSION, rng)
    rows = Rows.of(SingleLabel(LABELS), examples, folds, [], None, RULES_VERSION, rng)
    assert [rows.texts[row] for row in rows.names] == ["carte perdue"]
    assert sum(text.count("colis <") > 1 for text in rows.texts) > 10
    for fold in folds:
        learnt = " ".join(rows.texts[row] for row in rows.with_additions(fold.training))
        assert not [row for row in fold.judging if texts[row] in learnt]
