"""Seeded matrices of numbers, made with NumPy alone."""

import numpy as np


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
