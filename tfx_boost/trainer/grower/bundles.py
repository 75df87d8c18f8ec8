"""Columns of few values, bundled so that a row adds to one bin for all of them.

A bundle's bins are the combinations of its columns' bins that occur: one for each of some exclusive
flags, and 256 for eight independent ones. Their sums unfold exactly, so a tree is the same.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import inlined, kernel
from tfx_boost.runtime.threads import run_tasks
from tfx_boost.trainer.grower.histograms import add_rows
from tfx_boost.trainer.grower.workspace import MAX_BINS, Scratch

_FEW_BINS = 128
_MOST_SHARE = 0.6
"""Of the columns. With more bundles than that, unfolding costs about what they save."""


@dataclass(frozen=True, eq=False)
class Bundle:
    columns: list[int]
    combinations: NDArray[np.integer]
    """Shape (bins, columns)."""
    bins: NDArray[np.uint8]
    """Each row's."""


class Bundles(NamedTuple):
    """All arrays are empty if no columns are bundled."""

    by_row: np.ndarray
    """As the layout's, with a bundle for a column."""
    bin_start: np.ndarray
    target_start: np.ndarray
    """For each bin of a bundle, where its `targets` lie."""
    targets: np.ndarray
    """The histogram's bins that it adds to, but for the `rest_bins`."""
    rest_bins: np.ndarray
    """For each column, the histogram's bin that gets what the others leave of the total."""


NO_BUNDLES = Bundles(np.empty((0, 0, 0), np.uint32), *(np.empty(0, np.int64),) * 4)


def find_bundles(n_bins: Sequence[int], by_column: NDArray, n_threads: int) -> list[Bundle]:
    """Every column in a bundle, or none if that would not save time."""
    few = np.flatnonzero(np.less_equal(n_bins, _FEW_BINS))
    most = _MOST_SHARE * len(n_bins)
    if len(n_bins) - len(few) >= most:
        return []
    parts = np.array_split(few, min(n_threads, len(few) // 32 + 1))
    found: list[list[Bundle]] = [[] for _ in parts]

    def find(part: int) -> None:
        found[part] += _bundle_in_order(parts[part].tolist(), n_bins, by_column)

    run_tasks(find, len(parts), n_threads)
    alone = [_alone(it, n_bins, by_column) for it, size in enumerate(n_bins) if size > _FEW_BINS]
    bundles = alone + [bundle for some in found for bundle in some]
    return bundles if len(bundles) <= most else []


def tabulate(bundles: list[Bundle], n_bins: Sequence[int], by_row: NDArray, width: int) -> Bundles:
    """`by_row` holds the bundles' bins, `width` in each block."""
    column_start, rest_bins = np.cumsum([0, *n_bins]), np.empty(len(n_bins), np.int64)
    targets, counts = [], []
    for bundle in bundles:
        bins = bundle.combinations + column_start[bundle.columns]
        rest_bins[bundle.columns] = bins[0]
        targets.append(bins[bins != bins[0]])
        counts.append(np.count_nonzero(bins != bins[0], axis=1))
    counts += [np.zeros(1, np.int64)] * (len(by_row) * width - len(bundles))
    bin_start = np.cumsum([0, *map(len, counts)])
    target_start = np.append(0, np.cumsum(np.concatenate(counts)))
    return Bundles(by_row, bin_start, target_start, np.concatenate(targets), rest_bins)


def _alone(column: int, n_bins: Sequence[int], by_column: NDArray) -> Bundle:
    return Bundle([column], np.arange(n_bins[column])[:, None], by_column[column])


def _bundle_in_order(
    columns: list[int], n_bins: Sequence[int], by_column: NDArray
) -> Iterator[Bundle]:
    """Neighbours are tried together, as the flags of one category lie side by side."""
    bundle, keys = _alone(columns[0], n_bins, by_column), np.empty(MAX_BINS, np.int64)
    for column in columns[1:]:
        size, joined = n_bins[column], np.empty_like(bundle.bins)
        numbers = np.full(len(bundle.combinations) * size, -1, np.int16)
        if count := _number_pairs(bundle.bins, by_column[column], size, numbers, keys, joined):
            earlier, added = np.divmod(keys[:count], size)
            combinations = np.column_stack([bundle.combinations[earlier], added])
            bundle = Bundle([*bundle.columns, column], combinations, joined)
        else:
            yield bundle
            bundle = _alone(column, n_bins, by_column)
    yield bundle


@kernel
def _number_pairs(
    first: NDArray, second: NDArray, size: int, numbers: NDArray, keys: NDArray, out: NDArray
) -> int:
    """Number the rows' distinct pairs of bins, and count them. 0 if a byte cannot hold that."""
    count = 0
    for row in range(len(out)):
        key = np.uint64(first[row] * size + second[row])
        if numbers[key] < 0:
            if count == MAX_BINS:
                return 0
            numbers[key], keys[count], count = count, key, count + 1
        out[row] = numbers[key]
    return count


@inlined
def add_bundled(
    bundles: Bundles, rows: NDArray, packed: NDArray, may_narrow: bool, scratch: Scratch
) -> int:
    """Add `rows` to `scratch.bundled`, and count those in the tree's sample."""
    sums, count = scratch.bundled, 0
    width = (len(bundles.bin_start) - 1) // len(bundles.by_row)
    for block in range(len(bundles.by_row)):
        quads, starts = bundles.by_row[block], bundles.bin_start[block * width :][: width + 1]
        count = add_rows(quads, np.int64(0), starts, rows, packed, may_narrow, scratch.narrow, sums)
    return count


@inlined
def unfold(bundles: Bundles, sums: NDArray, cells: NDArray) -> None:
    """Move the `sums` by the bins of bundles to `cells`, but for the rest bins."""
    for index in range(len(sums) // 2):
        first, second = sums[2 * index], sums[2 * index + 1]
        sums[2 * index] = sums[2 * index + 1] = 0
        stop = bundles.target_start[index + 1] if first | second else 0
        for entry in range(bundles.target_start[index], stop):
            target = bundles.targets[np.uint64(entry)]
            cells[np.uint64(2 * target)] += first
            cells[np.uint64(2 * target + 1)] += second
