"""Sizes the workspace for a table and the settings."""

import math

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tfx_boost.trainer.cluster import Cluster
from tfx_boost.trainer.grower import workspace as ws
from tfx_boost.trainer.grower.layout import Layout
from tfx_boost.trainer.grower.thresholds import MOST_SMALL_ROWS, row_thresholds
from tfx_boost.trainer.resolved_settings import ResolvedSettings

_GROWTH = {"depth": ws.BY_DEPTH, "leaf": ws.BY_LEAF, "layer": ws.BY_LAYER}
_MOST_NODES = 2**23
_MOST_SEGMENTS = 2**25
_BATCH_BYTES, _MOST_BATCH = 2**26, 32
_KEPT_BYTES, _MOST_KEPT = 2**29, 1024
_LANE_ROWS = 125_000
_LEAST_LANE_ROWS = 2**11
_LEAST_THREAD_WORK = 50_000
"""Waking a thread is not worth it for a tree with fewer cell updates and bins to search."""


def allocate(
    layout: Layout,
    settings: ResolvedSettings,
    shape: tuple[int, int],
    max_step: float,
    monotone: dict[int, int],
    has_idle_rows: bool,
    cluster: Cluster,
) -> ws.Workspace:
    """`shape` is the number of outputs in a leaf, and of channels that they are fitted from."""
    n_outputs, n_channels = shape
    n_columns, n_rows = len(layout.columns), layout.n_rows
    n_blocks = len(layout.by_row)
    padded = n_blocks * layout.width

    def per_column(values: list[int], padding: int) -> NDArray[np.int64]:
        return np.array(values + [padding] * (padded - n_columns), np.int64)

    bin_start = np.cumsum([0, *per_column([column.n_bins for column in layout.columns], 1)])
    # A leaf-wise tree also holds the children of the splits that it did not get to.
    max_leaves = settings.max_leaves or _MOST_NODES
    most_nodes = 2 ** (settings.max_depth + 1), 4 * max_leaves, 2 * cluster.count(n_rows)
    n_nodes = min(*most_nodes, _MOST_NODES)
    histogram_bytes = 16 * n_channels * int(bin_start[-1])
    batch = int(np.clip(_BATCH_BYTES // (2 * histogram_bytes), 1, _MOST_BATCH))
    batch = 1 if settings.growth == "leaf" else batch
    most_kept = 1 if settings.growth == "layer" else min(n_nodes, _MOST_KEPT)
    n_slots = 2 * batch + int(np.clip(_KEPT_BYTES // histogram_bytes, 1, most_kept))

    effort = n_channels * (2 * n_rows * n_columns + min(n_nodes, n_rows // 4) * bin_start[-1])
    n_threads = int(np.clip(effort // (4 * _LEAST_THREAD_WORK), 1, settings.n_threads))
    n_lanes = n_threads * max(n_rows // (n_threads * _LANE_ROWS), 1)
    n_lanes = max(min(n_lanes, n_rows // _LEAST_LANE_ROWS, _MOST_SEGMENTS // n_nodes), 1)
    # Each layer draws a new sample, so there no row is idle for a whole tree.
    has_idle_lanes = has_idle_rows and settings.growth != "layer"
    n_strips = n_blocks * min(math.ceil(n_threads / n_blocks), layout.width // 4)

    tree_columns = max(round(settings.column_subsample * n_columns), 1)
    node_columns = max(round(settings.node_column_subsample * tree_columns), 1)
    may_screen = n_channels == 1 and not any(monotone.values())
    min_gain = settings.min_loss_reduction if settings.pruning == "pre" else -np.inf
    retries = settings.is_forest and settings.node_column_subsample < 1
    rules = np.zeros(1, ws.RULES)
    computed = {
        "growth": _GROWTH[settings.growth],
        "max_leaves": max_leaves,
        "min_gain": min_gain,
        "l2": max(settings.l2, 1e-100),  # A class may have no Hessian at all in a leaf.
        "max_step": max_step,
        "node_columns": node_columns,
        **row_thresholds(layout, settings, node_columns, n_lanes, may_screen, cluster.size > 1),
        # Only a search tells a node without cuts, which is retried, from one without gain.
        "screened_gain": -np.inf if retries else min_gain,
        "builds_whole": layout.has_entries or layout.has_bundles,
        "is_compressed": layout.is_compressed,
        # Among many blocks most have no good split, and would each count rows in vain.
        "pools_doubts": cluster.size > 1 or n_blocks > 1 or layout.is_compressed,
        "counts_ahead": cluster.size > 1 or layout.is_compressed,
        "retries": retries,
        "batch": batch,
        "n_threads": n_threads,
        "n_lanes": n_lanes,
        "is_monotone": any(monotone.values()),
        "is_distributed": cluster.size > 1,
    }
    values = vars(settings) | computed  # The other rules are the settings of their names.
    for name in values.keys() & set(ws.RULES.names or ()):
        rules[name] = values[name]

    return ws.Workspace(
        rules=rules,
        state=np.zeros(1, ws.STATE),
        counters=np.zeros(ws.LOCKS + 2 * batch, np.int64),
        bin_start=bin_start,
        is_categorical=per_column([not column.is_ordered for column in layout.columns], False),
        monotone=per_column([monotone.get(column.feature, 0) for column in layout.columns], 0),
        tree_columns=np.arange(tree_columns),
        order=np.empty((2, n_rows), np.uint32),
        segments=np.empty((n_nodes, 2 * n_lanes if has_idle_lanes else n_lanes, 2), np.int64),
        leaf_of=np.empty(n_rows, np.uint32),
        nodes=np.zeros(n_nodes, ws.NODE),
        splits=np.zeros(n_nodes, ws.SPLIT),
        values=np.zeros((n_nodes, n_outputs)),
        open_nodes=np.empty(n_nodes, np.int64),
        parents=np.empty(batch, np.int64),
        retried=np.empty(2 * batch, np.int64),
        jobs=np.zeros(2 * batch, ws.JOB),
        allowed=np.zeros((4 * batch, padded), np.bool_),
        proposals=np.zeros((4 * batch, n_strips), ws.SPLIT),
        proposed_values=np.zeros((4 * batch, n_strips, 2 * n_outputs)),
        floors=np.empty(4 * batch),
        doubts=np.full((4 * batch, padded), -np.inf),
        counts=np.empty((4 * batch, bin_start[-1]), np.int64),
        histograms=np.empty((n_slots, n_channels, 2 * bin_start[-1]), np.int64),
        free_slots=np.empty(n_slots, np.int64),
    )


def allocate_scratch(space: ws.Workspace, layout: Layout) -> ws.Scratch:
    n_outputs, (_, n_channels, n_cells) = space.values.shape[1], space.histograms.shape

    def own(*shape: int, dtype: DTypeLike = np.float64) -> np.ndarray:
        """Zeros that share no cache line with another thread's."""
        return np.zeros(math.prod(shape) + 256, dtype)[128:-128].reshape(shape)

    return ws.Scratch(
        narrow=own(ws.BLOCK_COLUMNS * ws.NARROW_STRIDE, dtype=np.int64),
        histogram=own(n_cells, dtype=np.int64),
        bundled=own(2 * layout.bundles.bin_start.max(initial=0), dtype=np.int64),
        rows=own(MOST_SMALL_ROWS, dtype=np.uint32),
        packed=own(n_channels, MOST_SMALL_ROWS, dtype=np.int64),
        coarse=own(MOST_SMALL_ROWS, dtype=np.int64),
        running=own(ws.MAX_BINS, dtype=np.int64),
        bounds=own(len(space.monotone)),
        allowed=own(len(space.monotone), dtype=np.bool_),
        column=own(n_channels, 2 * ws.MAX_BINS, dtype=np.int64),
        occupied=own(ws.MAX_BINS // 64, dtype=np.int64),
        goes_left=own(ws.MAX_BINS, dtype=np.uint8),
        ranked_bins=own(ws.MAX_BINS, dtype=np.uint8),
        sort_keys=own(2 * ws.MAX_BINS, dtype=np.int32),
        prefix=own(2 * n_channels, ws.NARROW_STRIDE),
        scores=own(ws.MAX_BINS),
        sums=own(4, 2 * n_channels),
        bins=own(len(space.leaf_of) if space.rules[0]["is_compressed"] else 0, dtype=np.uint8),
        matrix=own(n_outputs + 1, n_outputs),
        split=own(1, dtype=ws.SPLIT),
        child_values=own(2 * n_outputs),
    )
