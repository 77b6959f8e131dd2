"""True labels as arrays."""

from collections.abc import Sequence

import numpy as np

from affineur.arrays import Ints


def encode_labels(rows: Sequence[Sequence[str]], labels: Sequence[str], multi_label: bool) -> Ints:
    """Return each row's class [rows], or whether it has each label [rows, labels] in a multi-label task."""
    if multi_label:
        return np.array([[label in row for label in labels] for row in rows], np.int64).reshape(-1, len(labels))
    index = {label: at for at, label in enumerate(labels)}
    return np.array([index[row[0]] for row in rows], np.int64)
