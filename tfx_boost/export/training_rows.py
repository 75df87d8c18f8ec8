"""The training split as the engine takes it: with the features that will be served."""

import copy
import dataclasses
from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.contract.arrays import read_ahead
from tfx_boost.examples.folds import Folds
from tfx_boost.examples.info import SPLITS
from tfx_boost.examples.parts import Place
from tfx_boost.examples.reading import labelled, read_info, read_split
from tfx_boost.examples.shards import read_shard
from tfx_boost.model.batch import Batch
from tfx_boost.runtime.devices import hide_gpus
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.served_model import Transform
from tfx_boost.serving.targets import labelled_batch
from tfx_boost.trainer.cluster import Cluster
from tfx_boost.transform.arrow_features import ArrowFeatures
from tfx_boost.transform.feature_graph import FeatureGraph, table_transform
from tfx_boost.transform.plan import read_plan
from tfx_boost.transform.text_model import OutOfFold

KEPT_BYTES = 400 << 20


class TrainingRows:
    """Batches that can be iterated again. Only a small table's stay in memory between passes."""

    def __init__(
        self,
        examples: Place,
        transform_graph: Path,
        positions: bool,
        shard: tuple[int, int] = (0, 1),
        splits: Sequence[str] = ("train",),
    ) -> None:
        """`shard` is a worker's rank and the number of workers, who share the rows evenly."""
        self.plan = read_plan(transform_graph)
        examples = labelled(examples, self.plan.targets.label)
        self.info = read_info(examples)
        self.graph = FeatureGraph(transform_graph)
        self.transform: Transform = (
            table_transform(self.graph.of_blocks, self.plan.inputs)
            if self.plan.user_outputs
            else ArrowFeatures(self.plan)  # Five times as quick, and the export is held to it.
        )
        self._out_of_fold = {name: OutOfFold(it) for name, it in self.plan.texts.items()}
        self.card = self._describe()
        self.examples, self._positions, self._splits = examples, positions, splits
        self._kept: list[Batch] | None = None
        self._is_taken: NDArray[np.bool_] | None = None
        (rank, size), n_rows = shard, sum(self.info.rows[split] for split in splits)
        self.first_row = n_rows * rank // size
        self._rows = range(self.first_row, n_rows * (rank + 1) // size)

    def __iter__(self) -> Iterator[Batch]:
        if self._kept is not None:
            return iter(self._kept)
        wanted = {*self.plan.inputs, *self.plan.targets.columns.values()}
        wanted.update(self.info.recipe.columns if self._positions else ())
        wanted.update(*(it.folds.recipe.columns for it in self.plan.texts.values()))
        names = [name for name in self.info.types if name in wanted]
        tables = read_shard(self.examples, self._splits, names, self._rows)
        if self._is_taken is not None:
            tables = _filtered(tables, self._is_taken)
        batches = read_ahead(starmap(self._batch, read_ahead(tables)))
        if len(self._rows) * len(self.plan.features) * 8 > KEPT_BYTES:
            return batches
        self._kept = list(batches)
        return iter(self._kept)

    def with_held_out(self) -> "TrainingRows":
        """The rows of both splits, for a refit. This one gives up its batches."""
        self._kept = None
        rows = copy.copy(self)
        rows._splits, rows._positions = SPLITS, False
        rows._rows = range(sum(self.info.rows.values()))
        return rows

    def only(self, is_taken: NDArray[np.bool_]) -> "TrainingRows":
        """Some of its rows."""
        rows, span = copy.copy(self), slice(0)
        if is_taken.any():
            span = slice(int(is_taken.argmax()), len(is_taken) - int(is_taken[::-1].argmax()))
        rows._kept, rows._positions = self._kept and _taken(self._kept, is_taken), False
        rows._rows, rows._is_taken = self._rows[span], is_taken[span]
        return rows

    def without_fold(self, fold: int, cluster: Cluster) -> "TrainingRows":
        """Those of a worker's rows that train the model which is to score `fold`."""
        is_taken = Folds.of_shard(self.examples, self.info, self._rows).fitted(fold)
        rows = self.only(is_taken)
        rows.first_row = cluster.before(np.count_nonzero(is_taken))
        return rows

    def targets(self) -> Iterator[Batch]:
        """The batches without their features, which is much quicker."""
        names = list(dict.fromkeys(self.plan.targets.columns.values()))
        for table in read_split(self.examples, "train", names):
            yield labelled_batch(np.empty((len(table), 0)), table, self.card)

    def _batch(self, table: pa.Table, part: slice) -> Batch:
        own = table[part]
        batch = labelled_batch(self._features(own), own, self.card)
        if not self._positions:
            return batch
        # From the whole table, as the positions of much-repeated rows go by their place in it.
        return dataclasses.replace(batch, position=self.info.recipe.positions(table)[part])

    def _features(self, table: pa.Table) -> NDArray[np.float64]:
        """As they are served, except that no text's score may know its own row's label."""
        features = self.transform(table)
        for name, out_of_fold in self._out_of_fold.items():
            own = out_of_fold(table[name], table)
            for start in self.plan.starts_of_text(name):
                features[:, start : start + own.shape[1]] = own
        return features

    def _describe(self) -> ModelCard:
        plan = self.plan
        read = {*plan.inputs, plan.targets.exposure}
        types = self.info.types | plan.inputs
        return ModelCard(
            inputs={name: kind for name, kind in types.items() if name in read},
            either_number=[name for name, kind in types.items() if kind != self.info.types[name]],
            sources=plan.sources,
            label_type=plan.label_type,
            classes=plan.classes,
            data=self.info.data,
            spellings=self.info.spellings,
            missing_shares=plan.missing_shares,
            **plan.targets.model_dump(exclude={"objective"}),
        )


def _taken(batches: list[Batch], is_taken: NDArray[np.bool_]) -> list[Batch]:
    masks = np.split(is_taken, np.cumsum(list(map(len, batches)))[:-1])
    return [
        dataclasses.replace(batch, position=None).take(np.flatnonzero(mask))
        for batch, mask in zip(batches, masks, strict=True)
        if mask.any()
    ]


def _filtered(
    tables: Iterator[tuple[pa.Table, slice]], is_taken: NDArray[np.bool_]
) -> Iterator[tuple[pa.Table, slice]]:
    for table, part in tables:
        mask, is_taken = np.split(is_taken, [part.stop - part.start])
        if mask.any():
            yield table[part].filter(pa.array(mask)), slice(0, int(mask.sum()))


def open_shard(
    cluster: Cluster,
    examples: Place,
    transform_graph: Path,
    positions: bool,
    splits: list[str],
    fold: int | None = None,
) -> TrainingRows:
    """What a training job calls on each worker. A `fold` of the training split is held out."""
    hide_gpus()
    rows = TrainingRows(examples, transform_graph, positions, (cluster.rank, cluster.size), splits)
    return rows if fold is None else rows.without_fold(fold, cluster)
