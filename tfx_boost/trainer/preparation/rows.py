"""Training rows as the engine keeps them: streamed once for a summary, and once into bins."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import DataError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.matrices import dense_column, is_sparse
from tfx_boost.model.prediction import predict_margins
from tfx_boost.trainer.cluster import ALONE, Cluster
from tfx_boost.trainer.grower.workspace import MAX_BINS
from tfx_boost.trainer.preparation.binning import BinnedColumn, Binner, choose_columns
from tfx_boost.trainer.preparation.sparse_bins import MOST_DENSITY, SparseBinner, SparseBins
from tfx_boost.trainer.preparation.summary import Summary

_HELD_BYTES = 2**28
"""A stream that is no larger is kept from the first pass, and not made a second time."""
_PER_ROW = {
    "label": np.float64,
    "weight": np.float64,
    "offset": np.float64,
    "group": np.int64,
    "position": np.float64,
}


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """One worker's rows. Training only reads them, so threads may share them."""

    features: tuple[Feature, ...]
    columns: tuple[BinnedColumn, ...]
    bins: Any
    """Shape (features, rows): an array of bytes, `SparseBins` or `GpuBins`."""
    codes: Mapping[int, NDArray[np.int32]]
    """For each feature with more categories than bins, the rows' codes, or -1 for missing."""
    label: NDArray[np.float64]
    weight: NDArray[np.float64] | None = None
    offset: NDArray[np.float64] | None = None
    group: NDArray[np.int64] | None = None
    position: NDArray[np.float64] | None = None
    base: Ensemble | None = None
    """The model to continue from."""
    base_margins: NDArray[np.float64] | None = None
    """Shape (outputs, rows), without the offset."""
    cluster: Cluster = ALONE

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: NDArray[np.intp]) -> "BinnedRows":
        """These rows alone, in the same bins."""
        per_row = {name: getattr(self, name) for name in (*_PER_ROW, "bins", "base_margins")}
        return replace(
            self,
            codes={feature: codes[rows] for feature, codes in self.codes.items()},
            **{name: np.take(a, rows, axis=-1) for name, a in per_row.items() if a is not None},
        )

    def with_columns(
        self, extra: Sequence[tuple[BinnedColumn, NDArray[np.uint8]]]
    ) -> tuple[tuple[BinnedColumn, ...], Any]:
        """All columns and their bins, given some `extra` ones."""
        if not extra:
            return self.columns, self.bins
        columns, bins = zip(*extra, strict=True)
        if isinstance(self.bins, SparseBins):
            return self.columns + columns, self.bins.with_columns(columns, np.stack(bins))
        return self.columns + columns, np.vstack([self.bins, *bins])


def bin_rows(
    batches: Iterable[Batch],
    features: Sequence[Feature],
    max_bins: int,
    n_threads: int,
    base: Ensemble | None = None,
    cluster: Cluster = ALONE,
    device: str = "cpu",
) -> BinnedRows:
    if not features:
        raise DataError("There are no features to train on.")
    summary = Summary(features, n_threads)
    held: list[Batch] = []
    n_bytes, n_stored, given = 0, 0.0, set()
    for batch in batches:
        _check_shapes(batch, len(features))
        summary.add(batch, cluster.first_row + summary.n_rows)
        given |= {name for name in _PER_ROW if getattr(batch, name) is not None}
        n_bytes += batch.features.size * batch.features.dtype.itemsize
        n_stored += batch.features.size if is_sparse(batch.features) else np.inf
        held = [*held, batch] if n_bytes <= _HELD_BYTES else []
    n_rows = summary.n_rows
    summary.merge(cluster)
    if summary.n_rows == 0:
        raise DataError("There are no rows to train on.")
    columns = choose_columns(summary, max_bins, n_threads)
    codes = {
        index: np.empty(n_rows, np.int32)
        for index in range(len(features))
        if np.count_nonzero(summary.category_counts(index)) >= MAX_BINS
    }
    del summary

    # A worker without rows learns from the others which arrays there are.
    is_given = cluster.reduce(np.array([name in given for name in _PER_ROW], np.int64))
    arrays: dict[str, np.ndarray] = {
        name: np.empty(n_rows, dtype)
        for (name, dtype), is_there in zip(_PER_ROW.items(), is_given, strict=True)
        if is_there
    }
    binner = _binner_for(device, n_stored < MOST_DENSITY * n_rows * len(features))(columns, n_rows)
    base_margins = None if base is None else np.empty((base.n_outputs, n_rows))
    stop = 0
    for batch in held or batches:
        start, stop = stop, stop + len(batch)
        if stop > n_rows:
            break
        binner.fill(batch.features, start, n_threads)
        for index, column in codes.items():
            column[start:stop] = np.nan_to_num(dense_column(batch.features, index), nan=-1)
        for name, array in arrays.items():
            array[start:stop] = getattr(batch, name)
        if base is not None and base_margins is not None:
            base_margins[:, start:stop] = predict_margins(base, batch.features, None, n_threads).T
    if stop != n_rows:
        raise DataError("The training rows changed between two passes over them.")
    return BinnedRows(
        tuple(features),
        tuple(columns),
        binner.bins,
        codes,
        base=base,
        base_margins=base_margins,
        cluster=cluster,
        **arrays,
    )


def _binner_for(device: str, is_mostly_zero: bool) -> Any:
    if device == "cpu":
        return SparseBinner if is_mostly_zero else Binner
    from tfx_boost.trainer.gpu.binning import GpuBinner

    return GpuBinner


def join_batches(batches: Iterable[Batch]) -> Batch:
    """All the rows in memory, for engines that need them so."""
    parts = list(batches)
    if not sum(map(len, parts)):
        raise DataError("There are no rows to train on.")
    names = [name for name in ("features", *_PER_ROW) if getattr(parts[0], name) is not None]
    if len(parts) == 1:
        return parts[0]
    return Batch(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})


def log_rates(rows: Batch | BinnedRows) -> NDArray[np.float64]:
    """The log of each label over its exposure."""
    return np.log(rows.label) - (0.0 if rows.offset is None else rows.offset)


def _check_shapes(batch: Batch, n_features: int) -> None:
    if batch.features.shape[1:] != (n_features,):
        raise DataError(f"Expected {n_features} features, but got shape {batch.features.shape}.")
    for name in _PER_ROW:
        if (array := getattr(batch, name)) is not None and array.shape != (len(batch),):
            raise DataError(f"{len(batch)} rows came with a {name} of shape {array.shape}.")
