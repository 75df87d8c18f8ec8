"""Contributions in the form that the shap library's plots take."""

from typing import Any

from numpy.typing import NDArray


def as_explanation(
    values: NDArray,
    base: NDArray,
    *,
    data: NDArray,
    display_data: NDArray,
    columns: list[str],
    classes: list[str],
) -> Any:
    """A `shap.Explanation`. With several outputs, they are the last axis of `values` and `base`."""
    import shap

    return shap.Explanation(
        values=values,
        base_values=base,
        data=data,
        display_data=display_data,
        feature_names=columns,
        output_names=classes if base.ndim > 1 else None,
    )
