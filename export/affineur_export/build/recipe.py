"""What the user chooses of a build's training."""

from dataclasses import dataclass

from affineur.text.cleaning import RULES_VERSION
from affineur.types import DEFAULT_BASE


@dataclass(frozen=True)
class Recipe:
    """How labelled rows become a model.

    Attributes:
        base: The encoder to start from: a folder or a Hub id.
        freeze: Whether to leave the encoder as it is, which is quicker and less accurate.
        epochs: How many times each fold's model reads its labelled rows. By default, 3.
        multi_label: Whether a text may have any number of labels.
        none_label: The label of the off-topic rows, on which the model learns to favour no label.
        clean: Whether to learn from cleaned texts, and to ignore the dressing that cleaning misses.
        windows: How many windows a long text is read through, at most. By default 4, or 1 in a multi-label task.
        seed: Fixes the folds and the order of the rows.
        upper_layers: How many of the encoder's layers to train, from the top. By default, all of them.
    """

    base: str = DEFAULT_BASE
    freeze: bool = False
    epochs: int | None = None
    multi_label: bool = False
    none_label: str | None = None
    clean: bool = True
    windows: int | None = None
    seed: int = 0
    upper_layers: int | None = None

    @property
    def cleaning(self) -> int:
        """The version of the rules that the texts are cleaned with, or 0."""
        return RULES_VERSION if self.clean else 0
