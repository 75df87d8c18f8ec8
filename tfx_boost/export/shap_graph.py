"""Exact TreeSHAP as standard TensorFlow ops, by the quadrature of `model/tree_shap.py`.

One pass down a block of trees and one pass up serve all of its paths. Each takes a whole level
at a step, in tensors of shape (splits, points, rows), so that a gather moves many numbers.
"""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_boost.export.shap_tables import ShapTables, shap_tables
from tfx_boost.export.tables import look_up, stored, with_tables_read
from tfx_boost.export.tree_graph import Trees
from tfx_boost.export.tree_walk import TreeWalk
from tfx_boost.model.routing import route

_VALUES_PER_JOB = 1 << 20
"""Splits times points times rows. A job is one block for one chunk of rows."""
_JOBS_AT_ONCE = 4
_MOST_PREPARED_VALUES = 20_000


class ShapGraph:
    """The Ensemble must have a split."""

    def __init__(self, trees: Trees) -> None:
        ensemble = trees.ensemble
        tables = shap_tables(ensemble)
        self._n_slots, self._width = len(route(ensemble).columns), ensemble.value.shape[1]
        n_splits, _, _, n_points = np.diff(tables.starts, axis=0).T
        sizes = n_splits.astype(np.int64) * n_points
        self._chunk = max(_VALUES_PER_JOB // int(sizes.max()), 1)
        self._to_bins, self._walk = trees.to_bins, trees.walk
        self._outputs, self._n_outputs = tables.outputs, ensemble.n_outputs
        # Cutting a block out of the tables and preparing it is a fifth of one row's time. A small
        # model's tables stay NumPy's, which does that while the graph is traced.
        self._is_small = len(sizes) == self._width == 1 and sizes[0] <= _MOST_PREPARED_VALUES
        with tf.init_scope():
            self._tables = None if self._is_small else tf.nest.map_structure(stored, tables)
        # Traced once, so that its tables are saved once.
        bins = tf.TensorSpec([self._n_slots, None], tf.int64)
        self._only_block = tf.function(
            lambda it: self._explain(tables, with_tables_read(self._walk), 0, 0, it),
            [bins],
            autograph=False,
        )

    def __call__(self, features: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        """From shape (features, rows), the SHAP values of each row's own output: (rows, slots)."""
        n_rows = tf.size(outputs)
        if self._n_outputs == 1:

            def in_chunks() -> tf.Tensor:
                return self._in_chunks(features, outputs, tf.range(0, n_rows, self._chunk))

            if not self._is_small:
                return in_chunks()
            # The loop would take a seventh of one row's time.
            is_one_job = (n_rows > 0) & (n_rows <= self._chunk)
            return tf.cond(is_one_job, lambda: self._only_block(self._to_bins(features)), in_chunks)
        # A chunk holds rows of one output, so that the trees of other outputs are skipped.
        negated, order = tf.math.top_k(-outputs, n_rows)
        outputs = -negated
        rank = tf.range(n_rows) - tf.searchsorted(outputs, outputs)
        starts = tf.cast(tf.reshape(tf.where(tf.equal(rank % self._chunk, 0)), [-1]), tf.int32)
        values = self._in_chunks(tf.gather(features, order, axis=1), outputs, starts)
        return tf.gather(values, tf.math.invert_permutation(order))

    def _in_chunks(self, features: tf.Tensor, outputs: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
        """One loop over the jobs, since each level of nesting hands on every table."""
        bins, n_rows = self._to_bins(features), tf.size(outputs)
        stops, output = tf.concat([starts, [n_rows]], 0)[1:], tf.gather(outputs, starts)
        column = output % self._width
        has_job = tf.equal(tf.expand_dims(output - column, 1), self._outputs)
        pairs = tf.cast(tf.where(has_job), tf.int32)
        chunks = tf.gather(tf.stack([starts, stops, column], 1), pairs[:, 0])
        jobs, n_jobs = tf.concat([pairs, chunks], 1), tf.shape(pairs)[0]
        if not self._is_small:
            tables = tf.nest.map_structure(tf.convert_to_tensor, self._tables)
            walk = with_tables_read(self._walk)

        def add_job(job: tf.Tensor, totals: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            chunk, block, start, stop, column = tf.unstack(tf.gather(jobs, job), 5)
            own = bins[:, start:stop]
            if self._is_small:
                values = self._only_block(own)
            else:
                values = self._explain(tables, walk, block, column, own)
            return job + 1, totals.write(chunk, totals.read(chunk) + values)

        # A tensor of all rows would be copied for each job.
        shape = [None, self._n_slots]
        totals = tf.TensorArray(
            tf.float64,
            tf.size(starts),
            element_shape=shape,
            infer_shape=False,
            clear_after_read=False,
        ).split(tf.zeros([n_rows, self._n_slots], tf.float64), stops - starts)
        _, totals = tf.while_loop(
            lambda job, _: job < n_jobs, add_job, (0, totals), parallel_iterations=_JOBS_AT_ONCE
        )
        return totals.concat()

    def _explain(
        self, tables: ShapTables, walk: TreeWalk, block: Any, column: Any, bins: tf.Tensor
    ) -> tf.Tensor:
        """What one block adds to the SHAP values, shape (rows, slots).

        `block` and `column` are tensors, or plain numbers where the tables are NumPy's.
        """
        start, stop = tables.starts[block], tables.starts[block + 1]
        splits, tests, conditions, points = (slice(start[it], stop[it]) for it in range(4))
        share, kept, credited, place = (table[splits] for table in tables.splits)
        pairs, weight = (table[conditions] for table in tables.conditions)
        odds, point_weights = (table[points] for table in tables.points)
        sizes, n_levels = tables.level_sizes[block], tables.level_sizes.shape[1]
        by_level = partial(tf.split, num=n_levels)
        n_splits = splits.stop - splits.start

        goes_left = tf.cast(walk.goes_left(tables.tests[tests], bins), tf.float64)
        # 1 for left, 0 for right, and more if the row left the path at a split on the same feature.
        state = sparse_product(pairs, weight, n_splits, tf.concat([goes_left, 1 - goes_left], 0))
        state = tf.expand_dims(state, 1)
        pull = (state - share) * tf.cast(state < 2, tf.float64)
        slope = tf.convert_to_tensor(1 / (1 + kept[:, None, None] * odds))
        shift = pull * slope

        values = tables.leaves[column, 2 * splits.start : 2 * splits.stop]
        shares, leaves = by_level(share, sizes), by_level(tf.reshape(values, [-1, 1, 1]), 2 * sizes)
        if self._is_small:
            # Done as the model loads, this spares one row the broadcasts, which are slow.
            shares, leaves = (
                [tf.tile(it, [1, len(odds), 1]) for it in each] for each in (shares, leaves)
            )
        swing = _swing(
            list(map(tf.add, by_level(shift, sizes), shares)),
            by_level(tf.cast(place, tf.int32), sizes),
            leaves,
            tf.unstack(2 * sizes, n_levels),
        )
        credit = tf.reshape(swing * shift * slope, [n_splits, -1])
        by_slot = sparse_product(credited, kept, self._n_slots, credit)
        by_point = tf.reshape(by_slot, [self._n_slots, points.stop - points.start, -1])
        return tf.transpose(tf.reduce_sum(by_point * point_weights, 1))


def _swing(
    chances: list[tf.Tensor],
    places: list[tf.Tensor],
    leaves: list[tf.Tensor],
    n_children: list[tf.Tensor],
) -> tf.Tensor:
    """For each split, `reach * (expected left - expected right)`. Each list is by level."""
    reach = [np.float64(1)]
    for chance, place in zip(chances, places[1:], strict=False):
        left = chance * reach[-1]
        reach.append(look_up(tf.concat([left, reach[-1] - left], 0), place))

    children, swings = leaves[-1], []
    for level in reversed(range(len(chances))):
        left, right = tf.split(children, 2)
        gap = left - right
        swings.append(gap * (reach[level] if level else tf.ones_like(chances[0])))
        if level:
            expected = right + gap * chances[level]
            placed = tf.math.unsorted_segment_sum(expected, places[level], n_children[level - 1])
            children = placed + leaves[level - 1]
    return tf.concat(swings[::-1], 0)


def sparse_product(pairs: Any, values: Any, n_rows: Any, dense: tf.Tensor) -> tf.Tensor:
    """`dense`, multiplied from the left by a matrix of `n_rows` that has `values` at `pairs`."""
    shape = tf.cast([n_rows, tf.shape(dense)[0]], tf.int64)
    return tf.raw_ops.SparseTensorDenseMatMul(
        a_indices=tf.cast(pairs, tf.int32),
        a_values=tf.cast(values, tf.float64),
        a_shape=shape,
        b=dense,
    )
