"""The `explain` section."""

from typing import Literal

from pydantic import Field, model_validator

from tfx_boost.config.section import Section

MAX_PRODUCT = 100_000_000


class ExplainSettings(Section):
    """Which rows are explained, and how. Exact SHAP values and gain importance need no setting."""

    rows: int | None = Field(None, ge=1, le=10_000_000)
    """How many eval rows to explain. By default 2,000, or fewer for a very large model."""
    methods: tuple[
        Literal["interactions", "interventional", "directional", "permutation", "kernel", "lime"],
        ...,
    ] = ()
    """Further methods to run. `lime` needs the extra of that name."""
    interaction_rows: int | None = Field(None, ge=1, le=10_000_000)
    """How many of those rows `interactions` explains. By default all, or fewer for a wide table."""
    permutation_rows: int = Field(10_000, ge=2, le=10_000_000)
    """How many eval rows `permutation` scores."""
    permutation_repeats: int = Field(3, ge=1, le=1000)
    """How many times `permutation` shuffles each column."""
    black_box_rows: int = Field(10, ge=1, le=10_000)
    """How many rows `kernel` and `lime` explain."""
    black_box_samples: int = Field(2000, ge=100, le=1_000_000)
    """How many variations of each row `kernel` and `lime` try."""
    background_rows: int = Field(50, ge=1, le=10_000)
    """How many eval rows stand in for an absent value in `interventional` and `kernel`."""
    seed: int = Field(0, ge=0)
    """Seeds the choice of rows and every method that samples."""

    @model_validator(mode="after")
    def _check_products(self) -> "ExplainSettings":
        """Each pair sizes one array."""
        for first, second in (
            ("black_box_samples", "background_rows"),
            ("permutation_rows", "permutation_repeats"),
        ):
            if getattr(self, first) * getattr(self, second) > MAX_PRODUCT:
                raise ValueError(
                    f"{first} times {second} is beyond the limit of {MAX_PRODUCT:,}. Lower one"
                )
        return self
