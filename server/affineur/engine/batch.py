"""Texts packed end to end, and the views of them that graphs take as inputs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from affineur.types import Flags, Floats, Ints

Feeds = dict[str, Any]

# Two inputs of the graphs, under the names that bundles store.
PAD_INDICES = "slots"  # [B, L]: gathers the packed tokens into padded rows
UNPAD_INDICES = "places"  # [T]: gathers them back
# Two that packed attention reads on a GPU.
TOKEN_OFFSETS = "token_offsets"  # [B, L]: the unpad indices, and then the places of the padding
BOUNDARIES = "boundaries"  # [B + 1]: where each text starts among the packed tokens, and where the last one ends


@dataclass(frozen=True)
class Batch:
    """B texts with T tokens in all, the longest of which has L."""

    lengths: Ints  # [B]
    tokens: Ints  # [T, 3]: id, position, type
    hidden: Floats | None = None  # [T, H], once a stage has run
    pad_id: int = 0
    width: int | None = None  # of a padded row, if that is more than the longest text
    _layout: Feeds = field(default_factory=dict)  # computed on first use, and shared by the stages

    def __len__(self) -> int:
        return len(self.lengths)

    def select(self, rows: Ints | Flags) -> Batch:
        """Return these texts, in this order."""
        lengths = self.lengths[rows]
        kept = np.repeat(starts(self.lengths)[rows] - starts(lengths), lengths)
        kept += np.arange(len(kept))
        return Batch(lengths, self.tokens[kept], None if self.hidden is None else self.hidden[kept], self.pad_id)

    def with_hidden(self, hidden: Floats) -> Batch:
        """Return the same texts, with the output of a stage."""
        return Batch(self.lengths, self.tokens, hidden, self.pad_id, self.width, self._layout)

    def feeds(self, names: Iterable[str]) -> Feeds:
        """Return the inputs that a graph names. See docs/bundle.md for their shapes."""
        if not self._layout:
            steps = np.arange(self.width or self.lengths.max())
            mask = steps < self.lengths[:, None]
            self._layout["lengths"] = self.lengths
            self._layout["mask"] = mask
            self._layout[PAD_INDICES] = starts(self.lengths)[:, None] + steps * mask
            self._layout[UNPAD_INDICES] = np.flatnonzero(mask)
        return {name: self._feed(name) for name in names}

    def _feed(self, name: str) -> Any:
        layout = self._layout
        match name:
            case "hidden":
                return self.hidden
            case "tokens":
                return self.tokens
            case "attention_mask":
                return layout["mask"].astype(np.int64)
            case "input_ids":
                return np.where(layout["mask"], self.tokens[layout[PAD_INDICES], 0], self.pad_id)
            case "token_type_ids":
                return self.tokens[layout[PAD_INDICES], 2] * layout["mask"]
        if name == TOKEN_OFFSETS:
            offsets = np.concatenate([layout[UNPAD_INDICES], np.flatnonzero(~layout["mask"])], dtype=np.int32)
            return offsets.reshape(layout["mask"].shape)
        if name == BOUNDARIES:
            return np.concatenate([[0], self.lengths.cumsum()], dtype=np.int32)
        return layout[name]


def starts(lengths: Ints) -> Ints:
    """Return where each text begins among the packed tokens."""
    firsts: Ints = lengths.cumsum() - lengths
    return firsts


def split_by_budget(lengths: Ints, budget: int) -> list[Ints]:
    """Group texts of similar length, each group within `budget` tokens once padded, or alone."""
    order = lengths.argsort(kind="stable")
    ascending = lengths[order]
    groups: list[Ints] = []
    end = len(order)
    while end:
        longest = ascending[end - 1]
        # Far shorter texts would spend more on padding in attention than they gain from a fuller batch.
        start = max(end - max(1, budget // longest), ascending.searchsorted(longest // 2 - 32))
        groups.append(order[start:end])
        end = start
    return groups[::-1]


def in_parts(batch: Batch, budget: int, run: Callable[[Batch], Feeds]) -> Feeds:
    """Call `run` on parts of a batch that each fit the budget, and return its arrays in the batch's order."""
    if fits(batch.lengths, budget):
        return run(batch)
    groups = split_by_budget(batch.lengths, budget)
    return in_order([run(batch.select(rows)) for rows in groups], groups)


def fits(lengths: Ints, budget: int) -> bool:
    """Say whether texts are within `budget` tokens once padded, or cannot be split."""
    return len(lengths) == 1 or len(lengths) * int(lengths.max()) <= budget


def in_order(parts: list[Feeds], groups: list[Ints]) -> Feeds:
    """Join the arrays that each group of rows gave, in the order of the rows."""
    order = np.argsort(np.concatenate(groups))
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
