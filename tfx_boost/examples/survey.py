"""What all the rows, and not just the sample, show of a split. Shards' surveys add up to it."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tfx_boost.examples.hashing import Hashes, among, mix, value_bits
from tfx_boost.examples.split import Copies, SplitRecipe

_RARE = 100
"""With more hashes than this, a class lands on both sides by itself."""


@dataclass
class RareHashes:
    """All hashes while there are few, and those of each class while it has few."""

    _everything: set[int] = field(default_factory=set)
    _by_class: dict[int, set[int]] = field(default_factory=dict)

    @property
    def everything(self) -> set[int]:
        return self._everything if len(self._everything) <= _RARE else set()

    @property
    def by_class(self) -> list[set[int]]:
        return [found for _, found in sorted(self._by_class.items()) if len(found) <= _RARE]

    def add(self, hashes: Hashes, classes: Hashes | None = None) -> None:
        classes = np.zeros_like(hashes) if classes is None else classes
        if len(self._everything) <= _RARE:
            self._everything.update(_some(hashes))
        common = [value for value, found in self._by_class.items() if len(found) > _RARE]
        still_rare = ~among(classes, common)
        hashes, classes = hashes[still_rare], classes[still_rare]
        for value in np.unique(classes).tolist():
            self._by_class.setdefault(value, set()).update(
                _some(hashes[classes == np.uint64(value)])
            )

    def merge(self, other: "RareHashes") -> set[int]:
        """Returns those of the other's hashes that are still rare."""
        pairs = [
            (self._by_class.setdefault(it, set()), found) for it, found in other._by_class.items()
        ]
        rare: set[int] = set()
        for ours, theirs in [(self._everything, other._everything), *pairs]:
            if len(ours) <= _RARE:
                ours |= theirs
                rare |= theirs if len(ours) <= _RARE else set()
        return rare


@dataclass
class Survey:
    has_classes: bool
    rare: RareHashes = field(default_factory=RareHashes)
    copies: Copies = field(default_factory=Copies)
    latest: float = -np.inf
    training_hashes: list[Hashes] = field(default_factory=list)
    """Where the user supplies the evaluation files. They are not merged."""

    def add(self, recipe: SplitRecipe, table: pa.Table, hashes: Hashes, label: str | None) -> None:
        if recipe.method == "time":
            self.latest = float(np.nanmax(recipe.moments(table), initial=self.latest))
        else:
            self.rare.add(hashes, value_bits(table[label]) if self.has_classes else None)

    def merge(self, later: "Survey") -> tuple[Copies, set[int]]:
        """Returns how many copies of that shard's rows precede it, and its hashes that may move."""
        self.latest = max(self.latest, later.latest)
        rare, before = self.rare.merge(later.rare), self.copies.of_kinds(later.copies.kinds)
        self.copies = self.copies.plus(later.copies)
        # The shard numbered its copies from 0, and so lacks the hashes of the higher numbers.
        totals = self.copies.of_kinds(before.kinds).counts.clip(max=_RARE + 1)
        for number in range(totals.max(initial=0)):
            lacks = (before.counts <= number) & (number < totals)
            hashes = mix(before.kinds[lacks] ^ np.uint64(number))
            self.rare.add(hashes, before.labels[lacks] if self.has_classes else None)
        return before, rare


def _some(hashes: Hashes) -> list[int]:
    """All that differ, or more than are rare."""
    first = np.unique(hashes[: 4 * _RARE])
    return list((first if len(first) > _RARE else np.unique(hashes))[: _RARE + 1].tolist())
