"""Synthetic tables as data frames whose text columns are categories."""

import numpy as np
import pandas as pd

from benchmarks.real_tables import Table
from benchmarks.shapes import SHAPES


def shaped(name: str, n_rows: int | None = None, seed: int = 0) -> Table:
    """One of the `SHAPES`. By default it has its size once every fifth row is held out."""
    table = SHAPES[name].make(n_rows or SHAPES[name].n_rows * 5 // 4, seed)
    frame = table.to_pandas(strings_to_categorical=True)
    for text in frame.select_dtypes("category"):
        frame[text] = frame[text].cat.reorder_categories(sorted(frame[text].cat.categories))
    return frame, frame.pop("label").astype("category").cat.codes


def numeric(n_rows: int, n_columns: int, seed: int = 0) -> Table:
    """Up to 40 of the columns tell of two classes. The seed draws the rule too."""
    rng = np.random.default_rng(seed)
    numbers = rng.standard_normal((n_rows, n_columns), np.float32)
    used = numbers[:, :40]
    margins = used @ rng.normal(size=(used.shape[1], 2)) / np.sqrt(used.shape[1])
    margins += (used[:, :1] * used[:, 1:2] + np.sin(2 * used[:, 2:3])) * rng.normal(size=2)
    labels = np.argmax(margins + rng.gumbel(size=margins.shape), axis=1)
    return pd.DataFrame(numbers).add_prefix("column_"), pd.Series(labels)
