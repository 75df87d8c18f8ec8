"""From how many rows each way of summing and searching a node pays. None changes a tree."""

from tfx_boost.trainer.grower.layout import Layout
from tfx_boost.trainer.resolved_settings import ResolvedSettings

MOST_SMALL_ROWS = 4096

_UPDATES_PER_BIN, _SCREENED_UPDATES_PER_BIN = 2, 4
"""A whole histogram pays once a node's sampled columns hold this many values for each bin."""
_SCREENED_BINS, _SCREENED_BINS_PER_ROW = 32, 12
_DIVIDED_ROWS = 3000
"""From this many rows in a lane, it pays to build the lanes apart and merge them."""
_NEVER = 2**62


def row_thresholds(
    layout: Layout,
    settings: ResolvedSettings,
    node_columns: int,
    n_lanes: int,
    may_screen: bool,
    is_distributed: bool,
) -> dict[str, int]:
    """The rules of these names. Workers sum whole histograms before they use them."""
    screened_rows = _least_screened_rows(layout, settings) if may_screen else _NEVER
    # The screen of a small node sums all columns, and passes over all their bins.
    screens_small = screened_rows < _NEVER and 2 * node_columns >= len(layout.columns)
    n_bins = layout.n_bins // node_columns
    screened_small_rows = max(screened_rows, n_bins // _SCREENED_BINS_PER_ROW)
    small_rows = n_bins * (_SCREENED_UPDATES_PER_BIN if screens_small else _UPDATES_PER_BIN)
    has_small_nodes = not (is_distributed or layout.is_compressed)
    return {
        "small_rows": min(small_rows, MOST_SMALL_ROWS) if has_small_nodes else -1,
        "prebuilt_rows": 0 if is_distributed else _least_prebuilt_rows(layout),
        "divided_rows": _least_divided_rows(layout, n_lanes),
        "subtracted_rows": 0 if is_distributed else _rows_to_fill(layout) // 4,
        "screened_rows": screened_rows,
        "screened_small_rows": screened_small_rows if screens_small else _NEVER,
    }


def _least_screened_rows(layout: Layout, settings: ResolvedSettings) -> int:
    """A screen pays if columns have many bins, and if most of their cuts are allowed and sure."""
    n_bins = layout.n_bins / len(layout.columns)
    is_tight = settings.l1 == 0 and settings.threshold_subsample == 1
    if not is_tight or n_bins < max(_SCREENED_BINS, 2 * settings.min_samples_leaf):
        return _NEVER
    return 4 * settings.min_samples_leaf


def _least_prebuilt_rows(layout: Layout) -> int:
    """Enough that the updates which bundles save repay unfolding them."""
    bundles = layout.bundles
    if not layout.has_bundles:
        return 0 if layout.has_entries else _NEVER
    n_saved = max(len(layout.columns) - len(bundles.bin_start), 1)
    return (len(bundles.targets) + 2 * int(bundles.bin_start[-1])) // n_saved


def _least_divided_rows(layout: Layout, n_lanes: int) -> int:
    """Enough that each lane's updates repay clearing and merging a histogram of its own."""
    if n_lanes == 1:
        return _NEVER
    unfolding = _least_prebuilt_rows(layout) if layout.has_bundles else 0
    return n_lanes * max(_DIVIDED_ROWS, _rows_to_fill(layout), unfolding)


def _rows_to_fill(layout: Layout) -> int:
    """As many as have one entry for each bin, or 0 if the layout has no entries."""
    n_entries = len(layout.entries.bins)
    return layout.n_bins * layout.n_rows // n_entries if n_entries else 0
