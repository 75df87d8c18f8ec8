"""The tables that the commands are timed on, and the model that every side trains on each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.tables import mixed_table

BOOSTING = {"n_trees": 100, "max_depth": 6, "learning_rate": 0.1, "early_stopping": False}
FOREST = {"learner": "random_forest", "n_trees": 100, "max_depth": 20}


def _plain_rule(n_rows: int, seed: int) -> pa.Table:
    """On few rows, 100 trees would overfit the usual label and be refused."""
    table = mixed_table(n_rows, seed)
    label = (
        table["number_0"].to_numpy() * table["number_1"].to_numpy() > table["number_2"].to_numpy()
    )
    return table.drop(["label"]).append_column("label", [label.astype(np.int64)])


def _numeric(n_rows: int, seed: int) -> pa.Table:
    table = mixed_table(n_rows, seed)
    return table.drop([name for name in table.column_names if name.startswith("text")])


def _wide(n_rows: int, seed: int, n_columns: int) -> pa.Table:
    """The usual table and its label, then other draws of its columns as noise."""
    table = mixed_table(n_rows, seed)
    for copy in range(1, -(-n_columns // (table.num_columns - 1))):
        noise = mixed_table(n_rows, 1000 * copy + seed).drop(["label"])
        for name in noise.column_names:
            table = table.append_column(f"{name}_{copy}", noise[name])
    return table.select(range(n_columns + 1))


def _many_categories(n_rows: int, seed: int) -> pa.Table:
    table, rng = mixed_table(n_rows, seed), np.random.default_rng(seed + 1)
    shop = (50_000 * rng.random(n_rows) ** 2).astype(np.int64)
    # Where a shop has a say, it decides the label.
    label = np.where(rng.random(n_rows) < 0.3, shop % 2, table["label"].to_numpy())
    names = pa.array([f"shop_{code}" for code in range(50_000)]).take(shop)
    return table.drop(["label"]).append_column("shop", names).append_column("label", [label])


def _many_classes(n_rows: int, seed: int) -> pa.Table:
    table, rng = mixed_table(n_rows, seed), np.random.default_rng(seed + 1)
    signal = np.column_stack([table[f"number_{index}"] for index in (0, 1, 2, 5, 7)])
    scores = 2 * signal @ np.random.default_rng(2016).normal(size=(5, 50))
    label = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    names = pa.array([f"class_{code:02}" for code in range(50)]).take(label)
    return table.drop(["label"]).append_column("label", names)


@dataclass(frozen=True)
class Shape:
    title: str
    n_rows: int
    explained_rows: int
    """As many as XGBoost explains in seconds."""
    make: Callable[[int, int], pa.Table] = mixed_table
    trainer: dict = field(default_factory=lambda: BOOSTING)

    def write_csv(self, path: Path) -> None:
        """A million rows at a time, so that a table of any length fits in memory."""
        with path.open("wb") as file:
            for seed, start in enumerate(range(0, self.n_rows, 1_000_000)):
                table = self.make(min(self.n_rows - start, 1_000_000), seed)
                if start == 0:  # CsvExampleGen would keep the quotes that Arrow puts round names.
                    file.write((",".join(table.column_names) + "\n").encode())
                csv.write_csv(table, file, csv.WriteOptions(include_header=False))


SHAPES = {
    "1k": Shape("1k rows", 1000, 1000, _plain_rule),
    "30k": Shape("30k rows", 30_000, 30_000),
    "1M": Shape("1M rows", 1_000_000, 100_000),
    "10M": Shape("10M rows", 10_000_000, 0),
    "50M": Shape("50M rows", 50_000_000, 0),
    "numeric": Shape("100k rows, 20 numeric columns", 100_000, 30_000, _numeric),
    "wide": Shape("5k rows, 2,016 columns", 5000, 5000, partial(_wide, n_columns=2016)),
    "cells-wide": Shape("4,000 rows, 1,500 columns", 4000, 4000, partial(_wide, n_columns=1500)),
    "cells-long": Shape("214k rows, as many cells", 4000 * 1500 // 28, 30_000),
    "categories": Shape("300k rows, 50,000 categories", 300_000, 30_000, _many_categories),
    "classes": Shape("30k rows, 50 classes", 30_000, 1000, _many_classes),
    "forest": Shape("100k rows, forest of depth 20", 100_000, 200, trainer=FOREST),
}
