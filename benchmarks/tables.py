"""Seeded synthetic tables that the benchmarks share."""

import numpy as np
import pyarrow as pa

CARDINALITIES = (2, 3, 5, 8, 12, 30, 50, 200)


def mixed_table(n_rows: int, seed: int = 0) -> pa.Table:
    """20 numeric and 8 text columns, some with gaps, and a noisy binary `label`.

    The seed draws the rows. The rule behind the label is the same for every seed.
    """
    rng, rule = np.random.default_rng(seed), np.random.default_rng(2016)
    signal = rng.normal(size=(20, n_rows))
    margin = rule.normal(scale=0.2, size=20) @ signal
    margin += 0.6 * signal[0] * signal[1] + np.sin(2 * signal[2]) - 0.5 * np.abs(signal[3])

    columns = {}
    for index, values in enumerate(signal):
        if index % 5 == 3:
            values = np.round(values * 10 ** (index // 5) + 40).astype(np.int64)
        else:
            values = np.round(np.exp(values) if index % 5 == 4 else values, 4)
        gaps = rng.random(n_rows) < 0.05 if index % 7 == 6 else None
        columns[f"number_{index}"] = pa.array(values, mask=gaps)

    for index, size in enumerate(CARDINALITIES):
        shares = 1 / np.arange(1, size + 1)
        codes = rng.choice(size, n_rows, p=shares / shares.sum())
        margin += rule.normal(scale=0.3, size=size)[codes] * (1 + signal[4] * (index == 3))
        columns[f"text_{index}"] = pa.array([f"kind_{code}" for code in range(size)]).take(codes)

    margin -= np.median(margin)
    columns["label"] = pa.array((rng.logistic(size=n_rows) < margin).astype(np.int64))
    return pa.table(columns)
