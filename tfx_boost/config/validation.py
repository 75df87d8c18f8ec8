"""What the validation gate lets through."""

from typing import Any

from pydantic import Field

from tfx_boost.config.section import Location, Section
from tfx_boost.errors import ConfigError

MAX_SCHEMA_BYTES = 32 << 20


class ValidationSettings(Section):
    """The limits beyond which data counts as broken. Each allows for sampling noise."""

    schema_path: Location | None = None
    """An edited `schema.pbtxt`. Data that breaks one of its constraints stops the run."""
    max_unlabelled: float = Field(0.2, ge=0, le=1)
    """The largest share of rows that may be dropped for having no label."""
    max_missing_increase: float = Field(0.2, ge=0, le=1)
    """How far a column's share of missing values may rise."""
    max_unseen: float = Field(0.25, ge=0, le=1)
    """The largest share of a column's values that may be new categories."""
    max_scale_change: float = Field(5.0, gt=1)
    """The factor by which a column's numbers may grow or shrink before that counts as a change of
    unit."""
    report_drift: float = Field(0.1, ge=0, le=1)
    """Drift and skew above this are reported: Jensen-Shannon or, for categories, L-infinity."""
    max_drift: float | None = Field(None, ge=0, le=1)
    """Drift above this stops the run. By default drift never does."""
    ignore: list[str] = []
    """Columns that never stop a run."""


def read_schema_file(path: Any) -> bytes:
    """The content of `schema_path`, given as a path on a disk or in an object store."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SCHEMA_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"The schema {path} cannot be read: {error}") from None
    if len(content) > MAX_SCHEMA_BYTES:
        raise ConfigError(
            f"The schema {path} is larger than the limit of {MAX_SCHEMA_BYTES >> 20} MB. It need "
            "list only the columns that it constrains."
        )
    return content
