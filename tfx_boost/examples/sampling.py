"""A seeded sample of a stream of tables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Drawn = tuple[pa.Table, NDArray[np.float64]]
"""Some rows with their draws."""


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

    for table in tables:
        drawn = draw(table) if draw else random.random(len(table))
        kept.append(table if highest == 1 else table.filter(drawn <= highest))
        draws.append(drawn[drawn <= highest])
        if sum(map(len, draws)) > 2 * size:
            kept[:], draws[:] = zip(_lowest(kept, draws, size), strict=True)
            highest = draws[0][-1]
    return _lowest(kept, draws, size)[0]


def _lowest(tables: Iterable[pa.Table], draws: list[NDArray[np.float64]], size: int) -> Drawn:
    order = np.argsort(joined := np.concatenate(draws))[:size]
    return pa.concat_tables(tables).take(order), joined[order]


@dataclass(frozen=True)
class EvenSample:
    """The rows that `sample_rows` takes of `n_rows`, drawn shard by shard."""

    size: int
    n_rows: int

    def draw(self, tables: Iterable[pa.Table], first_row: int) -> Iterator[Drawn]:
        random = np.random.Generator(np.random.PCG64(0).advance(first_row))
        # So far above the expected share that enough draws are always below it.
        highest = (self.size + 8 * self.size**0.5 + 50) / self.n_rows
        for table in tables:
            drawn = random.random(len(table))
            yield table.filter(drawn <= highest), drawn[drawn <= highest]

    def join(self, of_shards: Iterable[Iterable[Drawn]]) -> pa.Table:
        tables, draws = zip(*chain.from_iterable(of_shards), strict=True)
        return _lowest(tables, list(draws), self.size)[0]
