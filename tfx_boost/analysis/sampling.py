"""A seeded sample of a stream of tables."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tfx_boost.errors import DataError
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.targets import labelled_batch

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def sample_rows(tables: Iterable[pa.Table], card: ModelCard, size: int, seed: int) -> pa.Table:
    """Up to `size` rows in random order, so that the first few are a sample too.

    The rows of a group are drawn together, as a ranking of a few of them would mean little.
    """
    rng = np.random.default_rng(seed)
    salt = rng.integers(2**63)
    kept: list[pa.Table] = []
    keys = np.zeros(0)
    for table in filter(len, tables):
        group = labelled_batch(np.empty((len(table), 0)), table, card).group if card.group else None
        if group is None:
            drawn = rng.random(len(table))
        else:
            drawn = (group ^ salt).view(np.uint64) * _GOLDEN_RATIO / 2.0**64
        entering = np.argsort(drawn)[:size]
        keys = np.r_[keys, drawn[entering]]
        order = np.argsort(keys)[:size]
        kept, keys = [pa.concat_tables([*kept, table.take(entering)]).take(order)], keys[order]
    if not kept:
        raise DataError("There are no eval rows to explain.")
    return kept[0]
