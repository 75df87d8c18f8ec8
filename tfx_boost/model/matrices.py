"""Feature matrices are NumPy's, or SciPy's sparse rows, in which an absent entry is zero."""

from typing import Any

import numpy as np


def is_sparse(matrix: Any) -> bool:
    """Asked without SciPy, which is slow to import."""
    return hasattr(matrix, "tocsr")


def as_dense(part: Any) -> np.ndarray:
    return part.toarray() if is_sparse(part) else part


def dense_column(matrix: Any, index: int) -> np.ndarray:
    return as_dense(matrix[:, [index]])[:, 0] if is_sparse(matrix) else matrix[:, index]


def stack_rows(parts: list[Any]) -> Any:
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts)
    from scipy import sparse

    return sparse.vstack(list(map(sparse.csr_matrix, parts)), "csr")
