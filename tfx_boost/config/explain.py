"""The `explain` section."""

from typing import Literal

from pydantic import Field

from tfx_boost.config.section import Section


class ExplainSettings(Section):
    """Which rows are explained, and how. Exact SHAP values and gain importance always are."""

    rows: int | None = Field(None, ge=1)
    """How many eval rows to explain. By default 2,000, or fewer for a very large model."""
    methods: tuple[Literal["directional", "permutation", "kernel", "lime"], ...] = ()
    """Further methods to run. `lime` needs the extra of that name."""
    permutation_rows: int = Field(10_000, ge=2)
    """How many eval rows `permutation` scores."""
    permutation_repeats: int = Field(3, ge=1)
    """How many times `permutation` shuffles each column."""
    black_box_rows: int = Field(10, ge=1)
    """How many rows `kernel` and `lime` explain."""
    black_box_samples: int = Field(2000, ge=100)
    """How many variations of each row `kernel` and `lime` try."""
    background_rows: int = Field(50, ge=1)
    """How many eval rows stand in for an absent value in `kernel`."""
    seed: int = Field(0, ge=0)
    """Seeds the choice of rows and every method that samples."""
