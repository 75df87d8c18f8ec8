"""Folds of the training split, on which a model can be measured without the eval rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tfx_boost.examples.arrivals import changed_files
from tfx_boost.examples.info import TableInfo
from tfx_boost.examples.parts import Place, count_rows, list_parts
from tfx_boost.examples.reading import read_all, read_split
from tfx_boost.examples.shards import read_shard

N_FOLDS = 5
_PIECE_ROWS = 1 << 20
_MOST_PERIODS = 2
"""Trees that end at an earlier period have too few rows to stand for the model."""

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Folds:
    """They follow the split's own rule: keys stay whole, and by time fold 0 is the latest."""

    of_row: NDArray[np.int8]
    by_time: bool

    @classmethod
    def of(cls, examples: Place, info: TableInfo) -> "Folds":
        tables = read_split(examples, "train", info.recipe.columns_to_read(info.types))
        return cls._at(map(info.recipe.positions, tables), info)

    @classmethod
    def of_shard(cls, examples: Place, info: TableInfo, rows: range) -> "Folds":
        """Of these training rows alone, which are all that it reads."""
        tables = read_shard(examples, ["train"], info.recipe.columns_to_read(info.types), rows)
        return cls._at((info.recipe.positions(table)[part] for table, part in tables), info)

    @classmethod
    def _at(cls, positions: Iterable[NDArray[np.float64]], info: TableInfo) -> "Folds":
        fifths = [np.empty(0, np.int8), *((it * N_FOLDS).astype(np.int8) for it in positions)]
        return cls(N_FOLDS - 1 - np.concatenate(fifths), info.recipe.method == "time")

    def fitted(self, fold: int) -> Mask:
        """The rows to train on, for a model that is to score `fold`."""
        return self.of_row > fold if self.by_time else self.of_row != fold

    def choose(self, label: NDArray[np.integer], is_fair: Mask, enough: int) -> dict[int, Mask]:
        """The fair rows of as few folds as hold `enough` that are not of the commonest class."""
        counts, chosen, found = count_classes(label, int(label.max()) + 1), dict[int, Mask](), 0
        for fold in range(N_FOLDS):
            held_out = (self.of_row == fold) & is_fair
            fitted = count_classes(label[self.fitted(fold)], len(counts))
            if held_out.any() and fitted[counts > 0].all():
                chosen[fold] = held_out
                found += np.count_nonzero(label[held_out] != counts.argmax())
            if found >= enough or (self.by_time and len(chosen) == _MOST_PERIODS):
                break
        return chosen


def in_pieces(of_rows: np.ndarray) -> list[np.ndarray]:
    """Views of a byte for each row, for work that would take eight bytes for each."""
    return np.split(of_rows, range(_PIECE_ROWS, len(of_rows), _PIECE_ROWS))


def count_classes(label: NDArray[np.integer], n_classes: int) -> NDArray[np.int64]:
    return np.sum([np.bincount(it, minlength=n_classes) for it in in_pieces(label)], axis=0)


def new_since(earlier: TableInfo, examples: Place, info: TableInfo) -> Mask:
    """The training rows that are new to the trees that were measured in the run of `earlier`."""
    recipe = info.recipe
    tables = read_split(examples, "train", recipe.columns)
    if recipe.method == "time":
        return np.concatenate([earlier.recipe.kept_from_training(it, recipe) for it in tables])
    parts = list_parts(examples, "train")
    arrived = [part for span in info.fair_spans for part in span.parts]
    # The rows of a file that is changed or gone may have come again in what looks new.
    if serials := changed_files(earlier, info.files, info.types, info.data):
        known = earlier.fingerprints
        columns = [name for name in (known.types if known else ()) if name in info.types]
        read = partial(read_all, examples, columns, arrived)
        if known is None or known.recur_in(read, earlier.recipe, serials):
            arrived = []
    sizes = [count_rows(path) for path in parts.values()]
    is_new = np.repeat(np.isin(list(parts), arrived), sizes)
    if recipe.method == "key":
        keys = np.concatenate([recipe.hashes(table) for table in tables])
        is_new &= ~np.isin(keys, keys[~is_new])
    return is_new
