"""The `retraining` section: which data a run takes, and what earlier runs leave behind."""

from typing import Annotated

from pydantic import AfterValidator, Field

from tfx_boost.config.cron import check_cron
from tfx_boost.config.section import Section

Cron = Annotated[str, AfterValidator(check_cron)]


class RetrainingSettings(Section):
    """Which data a run takes, and what earlier runs leave behind."""

    window: int | None = Field(None, ge=1)
    """Train on this many of the newest spans. By default, on all."""
    settle_seconds: float = Field(1.0, ge=0, le=86_400)
    """A file counts as complete once it has not changed for this long."""
    warm_start: bool = False
    """Add trees to the serving model, where its features and classes still fit."""
    keep_versions: int | None = Field(None, ge=2)
    """Keep the models and reports of only this many versions, and of as many staged models and
    refused runs. By default, of all."""
    keep_artifacts: int = Field(3, ge=1)
    """Keep the intermediate artifacts of this many local runs. They include a copy of the data."""
