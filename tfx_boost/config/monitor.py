"""The `monitor` section."""

from pydantic import Field, model_validator

from tfx_boost.config.database import Database
from tfx_boost.config.retraining import Cron
from tfx_boost.config.section import Location, Section


class MonitorSettings(Section):
    """Where the live rows are, when they are checked, and what counts as decay."""

    path: Location | None = None
    """The live rows, where the command names none: a file, a folder, a glob or a Delta table."""
    window: int = Field(1, ge=1)
    """Check this many of the newest spans of `path` together."""
    database: Database | None = None
    """In place of `path`. By default, that of `data`."""
    query: str | None = Field(None, min_length=1)
    """The `SELECT` that gives the live rows."""
    schedule: Cron | None = None
    """When to check: five cron fields, such as `"0 6 * * *"`."""
    tolerance: float = Field(0.05, ge=0, le=1)
    """The share of its improvement over a constant that a model may lose, beyond sampling noise."""
    keep_reports: int = Field(100, ge=1)
    """Keep the reports of only this many checks. Their records always stay."""

    @property
    def has_rows(self) -> bool:
        return bool(self.path or self.query)

    @staticmethod
    def pipeline_name(of_training: str) -> str:
        return f"{of_training[:55]}-monitor"

    @model_validator(mode="after")
    def _one_origin(self) -> "MonitorSettings":
        if (self.path and self.query) or (self.database and not self.query):
            raise ValueError("give either `monitor.path`, or `monitor.query` for a database")
        if self.schedule and not self.has_rows:
            raise ValueError("`monitor.schedule` needs `monitor.path` or `monitor.query`")
        return self
