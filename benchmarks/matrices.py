"""Seeded matrices of numbers, made without pandas."""

import numpy as np
from scipy import sparse


def numeric_matrix(
    n_rows: int, n_columns: int, n_classes: int = 2, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Up to 40 of the columns tell of the classes. The seed draws the rule too."""
    rng = np.random.default_rng(seed)
    numbers = rng.standard_normal((n_rows, n_columns), np.float32)
    used = numbers[:, :40]
    margins = used @ rng.normal(size=(used.shape[1], n_classes)) / np.sqrt(used.shape[1])
    margins += (used[:, :1] * used[:, 1:2] + np.sin(2 * used[:, 2:3])) * rng.normal(size=n_classes)
    return numbers, np.argmax(margins + rng.gumbel(size=margins.shape), axis=1)


def flag_matrix(n_rows: int, n_groups: int, n_free: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns of 0 and 1: `n_groups` one-hot categories, and `n_free` independent flags."""
    rng = np.random.default_rng(1)
    parts = [rng.random((n_rows, n_free), np.float32) < rng.beta(1, 8, n_free)]
    for size in rng.integers(3, 60, n_groups):
        parts.append(rng.zipf(1.3, (n_rows, 1)) % size == np.arange(size))
    flags = np.hstack(parts).astype(np.float32)
    return flags, _linear_labels(flags, rng)


def count_matrix(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Counts with long tails, of which about four in five are zero."""
    rng = np.random.default_rng(1)
    counts = rng.negative_binomial(0.06, rng.uniform(0.005, 0.1, n_columns), (n_rows, n_columns))
    return counts.astype(np.float32), _linear_labels(np.log1p(counts), rng)


def sparse_matrix(
    n_rows: int, n_columns: int, density: float
) -> tuple[sparse.csr_matrix, np.ndarray]:
    rng = np.random.default_rng(1)
    n_entries = int(n_rows * n_columns * density)
    places = rng.integers(n_rows, size=n_entries), rng.integers(n_columns, size=n_entries)
    rows = sparse.csr_matrix((rng.random(n_entries, np.float32), places), (n_rows, n_columns))
    return rows, _linear_labels(rows, rng)


def _linear_labels(rows, rng: np.random.Generator) -> np.ndarray:
    margins = rows @ rng.standard_t(3, rows.shape[1])
    margins = 2 * (margins - margins.mean()) / margins.std()
    return (margins > rng.logistic(size=len(margins))).astype(np.int64)
