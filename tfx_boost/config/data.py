"""Where the rows are, how they are written, and how they are split."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from tfx_boost.config.database import QUERY, Database
from tfx_boost.config.section import Location, Section

ColumnType = Literal["integer", "float", "text", "date"]
FileFormat = Literal["csv", "parquet", "xlsx", "jsonl", "libsvm", "tfrecord"]

USUAL_MARKERS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
ORIGIN = {"path", "eval_path", "database", "query"}
"""The settings that say where the rows are, and not how they are read."""


class DataSettings(Section):
    """The table to read. Separators, types and formats are detected unless you set them."""

    path: Location | None = None
    """A file, a folder, a glob or a Delta Lake table."""
    database: Database | None = None
    """In place of `path`: `postgresql://user@host/name` or `sqlite:///file`, with no password."""
    query: str | None = Field(None, min_length=1)
    """The `SELECT` whose rows are read from `database`."""
    eval_path: Location | None = None
    """Files that hold the evaluation rows. Without it, `split` holds rows out of `path`."""
    format: FileFormat | None = None
    """By default the extension decides, and an unknown one means `csv`, with any separator."""
    sheet: str | None = None
    """The name of the sheet to read, in a workbook that has several."""
    encoding: str = "utf-8"
    """The encoding of text files, such as `cp1252` or `utf-16`."""
    separator: str | None = Field(None, min_length=1, max_length=1)
    """The character between values. By default a comma, semicolon, tab or `|`."""
    columns: list[str] | None = Field(None, min_length=1)
    """The column names, for files without a header."""
    skip_rows: int | None = Field(None, ge=0, le=10_000_000)
    """The number of lines above the table. By default a title is recognised and skipped."""
    skip_lines: list[str] = []
    """Lines that start with one of these are not data, such as `["#", "Total"]`."""
    missing: list[str] | dict[str, list[str]] = []
    """More markers of a missing value, such as `["?", -999]`, for all columns or by column."""
    not_missing: list[str] = []
    """Default missing markers that are real values here, such as `[NA]` for Namibia."""
    types: dict[str, ColumnType] = {}
    """Types by column, which override the inferred or stored ones: `{postcode: text}`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. The other one then separates thousands."""
    units: dict[str, str] = {}
    """By column, a unit to strip from each number, such as `{weight: kg}`."""
    date_format: str | None = None
    """How the day is written, such as `"%d/%m/%Y"`. A time of day may follow it."""
    first_year: dict[str, Annotated[int, Field(ge=1, le=9900)]] = {}
    """By column, the earliest year that a two-digit year can mean: `{born: 1925}`."""
    label_map: dict[str, str | None] = {}
    """Replacements for values of the label. Rows mapped to `null` have no label."""

    @property
    def origin(self) -> str:
        """What messages call the training rows."""
        return self.path or QUERY

    def markers(self, column: str) -> list[str]:
        """The texts that mean a missing value in one column, beside the empty one."""
        declared = self.missing.get(column, []) if isinstance(self.missing, dict) else self.missing
        return [marker for marker in USUAL_MARKERS if marker not in self.not_missing] + declared

    @model_validator(mode="after")
    def _one_origin(self) -> "DataSettings":
        if bool(self.path) == bool(self.database) or bool(self.database) != bool(self.query):
            raise ValueError("give either `data.path`, or both `data.database` and `data.query`")
        return self

    @field_validator("missing", "not_missing", "skip_lines", mode="before")
    @classmethod
    def _allow_one(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {column: _listed(markers) for column, markers in value.items()}
        return _listed(value)

    @field_validator("label_map", mode="before")
    @classmethod
    def _refuse_booleans(cls, value: Any) -> Any:
        words = [*value, *value.values()] if isinstance(value, dict) else []
        if any(isinstance(word, bool) for word in words):
            raise ValueError('YAML reads yes, no, true and false as booleans. Write "yes".')
        return value

    @field_validator("encoding")
    @classmethod
    def _know_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}") from None


class SplitSettings(Section):
    """Which rows are held out for evaluation. By default the first run's rows decide the rule."""

    eval_share: float = Field(0.2, gt=0, lt=1)
    """The share of rows to hold out."""
    key: list[str] = []
    """Split by a hash of these columns: a row's id, or a group such as a customer."""
    time: list[str] = []
    """Hold out the latest rows by this column of dates or numbers, or by `[year, month, day]`."""
    random: bool = False
    """Split by a hash of each row's values, even if the rows follow a time or repeat an entity."""

    @field_validator("key", "time", mode="before")
    @classmethod
    def _allow_one(cls, value: Any) -> Any:
        return [] if value is None else _listed(value)

    @model_validator(mode="after")
    def _one_rule(self) -> "SplitSettings":
        if sum(map(bool, [self.key, self.time, self.random])) > 1:
            raise ValueError("give only one of `key`, `time` and `random`")
        return self


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value
