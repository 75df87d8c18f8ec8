"""The arrays that the threads share while they grow a tree.

A row's Hessian and gradient are fixed-point integers, packed as the low and high halves of one
int64 `pair`. Sums of them are exact, so a tree does not depend on who added which rows. A tree with
vector leaves has one `channel` of pairs for each class, and for a full Hessian further channels
that hold its negated upper triangle.
"""

from typing import NamedTuple

import numpy as np

MAX_BINS = 256
MISSING_BIN = 0
HESSIAN, GRADIENT = 0, 1
NONE = -1

BLOCK_COLUMNS = 32
"""The most columns whose histograms are built together: more would overflow the L1 cache."""
NARROW_BITS = 18
"""Halves of at most this many bits can be summed without unpacking, `NARROW_ROWS` at a time."""
NARROW_ROWS = 2 ** (31 - NARROW_BITS) - 1
NARROW_STRIDE = MAX_BINS + 8
"""Not a power of two, or the first bins of all columns would compete for the same cache sets."""

BY_DEPTH, BY_LEAF, BY_LAYER = range(3)
START, PARTITION, BUILD, SEARCH, COUNT, SETTLE, ASSIGN = range(7)

# Entries of `Workspace.counters`, a cache line apart. One lock for each job follows.
CLAIMED, FINISHED, PUBLISHED, WITHHELD, HALTED, LOCKS = range(0, 48, 8)
RUNNING, AWAITING_REDUCE, DONE = range(3)


def record(**fields: object) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


SPLIT = record(
    gain="f8",
    penalized_gain="f8",  # The gain, less what a search among categories would find in noise.
    left_share="f8",  # Of the Hessian.
    left_bins=("i8", MAX_BINS // 64),  # A bit set.
    column="i4",
    last_left_bin="i2",
    has_cuts="?",  # Whether any cut was allowed, even if none gained enough.
)
NODE = record(
    rows="i8",  # Those that the tree's sample holds, on all workers.
    lowest="f8",  # The bounds that monotone constraints put on the value.
    highest="f8",
    left="i4",  # The right child follows it. Children exist as soon as a split is proposed.
    parent="i4",
    depth="i4",
    slot="i4",  # Where its histogram is.
    is_split="?",
    has_rows="?",  # Whether `segments` says where its rows are.
)
JOB = record(
    built="i8",  # The node whose histogram is summed from its rows.
    sibling="i8",  # Its histogram is the parent's minus the built node's. May be NONE.
    parent_rows="i8",
    is_prebuilt="?",  # Whether it is built in a phase of its own, and not strip by strip.
    is_divided="?",  # Whether its lanes are built apart, and merged.
    is_subtracted="?",  # Whether building it takes its entries from the parent's histogram too.
    is_retry="?",
    is_small="?",  # Whether the node is small enough to do without a whole histogram.
)
RULES = record(
    growth="i8",
    max_depth="i8",
    max_leaves="i8",
    min_samples_split="i8",
    min_samples_leaf="i8",
    min_child_weight="f8",
    min_gain="f8",
    l1="f8",
    l2="f8",
    learning_rate="f8",
    max_step="f8",
    node_columns="i8",
    threshold_subsample="f8",
    small_rows="i8",  # Up to this many, a node does without a whole histogram.
    prebuilt_rows="i8",  # From this many, a job is prebuilt.
    divided_rows="i8",  # From this many, it is divided.
    subtracted_rows="i8",  # With fewer, it is subtracted as it is built.
    screened_rows="i8",  # From this many, a node's columns are screened before the search.
    screened_small_rows="i8",  # The same, for a node without a whole histogram.
    screened_gain="f8",  # A column that cannot reach it is not searched.
    batch="i8",  # The most nodes that are split in one step.
    n_threads="i8",
    n_lanes="i8",  # Without the idle ones, which follow them.
    is_monotone="?",
    is_distributed="?",  # Whether the planner cannot count the rows: on workers or a GPU.
    is_compressed="?",  # Whether the bins exist only as entries.
    builds_whole="?",  # Whether jobs are prebuilt from entries or bundles.
    pools_doubts="?",  # Whether doubts wait for the best split of all columns and workers.
    counts_ahead="?",  # Whether all doubted columns are counted at once, and not as needed.
    retries="?",  # Whether a node whose sampled columns are all constant tries all the others.
    # The rest changes from tree to tree.
    is_narrow="?",
    key="i8",
    unit=("f8", 2),  # What one step of the fixed-point Hessian and gradient is worth.
    steps="f8",  # The most of them that one row has.
    noise="f8",  # The gain that a split at random is expected to have.
)
STATE = record(
    phase="i8",
    first_task="i8",
    n_nodes="i8",
    n_leaves="i8",
    next_fresh="i8",  # Nodes from here to `last_fresh` need a histogram from their own rows.
    last_fresh="i8",
    n_open="i8",
    n_parents="i8",
    n_retried="i8",
    n_jobs="i8",
    n_free="i8",
    n_kept="i8",
    strips="i8",  # Into how many tasks the search of one block is cut.
)


class Workspace(NamedTuple):
    """Everything but the rows' bins and gradients."""

    rules: np.ndarray
    state: np.ndarray
    counters: np.ndarray

    bin_start: np.ndarray
    """(columns + 1,). Where each column's bins lie in a histogram."""
    is_categorical: np.ndarray
    monotone: np.ndarray
    tree_columns: np.ndarray
    """The columns that this tree may use."""

    order: np.ndarray
    """(2, rows). Row numbers, grouped by node. Even depths use the first, odd ones the second."""
    segments: np.ndarray
    """(nodes, lanes, 2). A lane is a fixed range of rows, which one thread can partition alone."""
    leaf_of: np.ndarray

    nodes: np.ndarray
    splits: np.ndarray
    values: np.ndarray
    """(nodes, outputs)."""

    open_nodes: np.ndarray
    """Nodes with a split that is proposed and not yet made."""
    parents: np.ndarray
    """Nodes that were split in this step."""
    retried: np.ndarray
    """Nodes to search again, in all columns."""
    jobs: np.ndarray
    allowed: np.ndarray
    """(2 * jobs, columns). The columns sampled for each job's built node and its sibling."""
    proposals: np.ndarray
    """(2 * jobs, strips). The best split that each task found."""
    proposed_values: np.ndarray
    """(2 * jobs, strips, 2 * outputs)."""
    floors: np.ndarray
    """(2 * jobs,). A gain that some task has found. It spares work, and changes no result."""
    doubts: np.ndarray
    """(2 * jobs, columns). The gain of a cut that may leave too few rows on a side, or -inf."""
    counts: np.ndarray
    """(2 * jobs, bins). The rows by bin, in the columns that are doubted."""

    histograms: np.ndarray
    """(slots, channels, 2 * bins)."""
    free_slots: np.ndarray


class Scratch(NamedTuple):
    """One thread's own arrays."""

    narrow: np.ndarray
    """Sums of narrow pairs, still packed."""
    histogram: np.ndarray
    bundled: np.ndarray
    """A histogram by the bins of bundles, all zero between tasks."""
    rows: np.ndarray
    """Those of a small node."""
    packed: np.ndarray
    """(channels, rows)."""
    coarse: np.ndarray
    """(rows,). Their pairs as the screen sums them."""
    running: np.ndarray
    """(bins,). The screen's running sums in one column."""
    bounds: np.ndarray
    """(columns,). The most that each may gain."""
    allowed: np.ndarray
    """(columns,). Those that are sampled and pass the screen."""
    column: np.ndarray
    """(channels, 2 * bins). A small node's histogram in one column."""
    occupied: np.ndarray
    """A bit set of bins."""
    bins: np.ndarray
    """(rows,). One column's, as far as they were looked up among compressed rows."""
    goes_left: np.ndarray
    ranked_bins: np.ndarray
    sort_keys: np.ndarray
    prefix: np.ndarray
    """(2 * channels, bins). Running sums over `ranked_bins`."""
    scores: np.ndarray
    sums: np.ndarray
    """(4, 2 * channels). Those of the node, of its unranked rows, and of the two sides."""
    matrix: np.ndarray
    """(outputs + 1, outputs). Room to solve for a vector leaf."""
    split: np.ndarray
    """(1,). The best in a column that was doubted, with its `child_values`."""
    child_values: np.ndarray
