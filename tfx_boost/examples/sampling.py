"""A seeded sample of a stream of tables."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def sample_rows(
    tables: Iterable[pa.Table],
    size: int,
    seed: int = 0,
    draw: Callable[[pa.Table], NDArray[np.float64]] | None = None,
) -> pa.Table:
    """Up to `size` rows in random order, so that the first few are a sample too.

    These are the rows with the lowest draws from [0, 1), which `draw` may supply.
    """
    random, highest = np.random.default_rng(seed), 1.0
    kept: list[pa.Table] = []
    draws: list[NDArray[np.float64]] = []

    def lowest() -> tuple[pa.Table, NDArray[np.float64]]:
        order = np.argsort(joined := np.concatenate(draws))[:size]
        return pa.concat_tables(kept).take(order), joined[order]

    for table in tables:
        drawn = draw(table) if draw else random.random(len(table))
        kept.append(table if highest == 1 else table.filter(drawn <= highest))
        draws.append(drawn[drawn <= highest])
        if sum(map(len, draws)) > 2 * size:
            kept[:], draws[:] = zip(lowest(), strict=True)
            highest = draws[0][-1]
    return lowest()[0]
