"""The `features` section: which columns the model sees, and in what form."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, FiniteFloat, Tag, field_validator, model_validator

from tfx_boost.config.section import ImportPath, Section

DatePart = Literal["year", "month", "day", "weekday", "day_of_year", "hour", "minute", "time"]


class Column(Section):
    """A feature column. The first field of each kind names the column that it reads."""

    @property
    def kind(self) -> str:
        return next(iter(type(self).model_fields))

    @property
    def sources(self) -> list[str]:
        source = getattr(self, self.kind)
        return source if isinstance(source, list) else [source]


class Numeric(Column):
    """A number, clipped, then logged, then standardised, each if asked."""

    numeric: str
    """The column."""
    clip: tuple[float, float] | None = None
    """The lowest and highest value."""
    log: bool = False
    """Take `sign(x) * log(1 + abs(x))`."""
    z_score: bool | tuple[FiniteFloat, Annotated[FiniteFloat, Field(gt=0)]] = False
    """`true` to use the training rows' mean and standard deviation, or those two numbers."""

    @property
    def is_plain(self) -> bool:
        return not (self.clip or self.log or self.z_score)

    @model_validator(mode="after")
    def _check_clip(self) -> "Numeric":
        if self.clip and not self.clip[0] < self.clip[1]:
            raise ValueError(f"clip needs the lowest value first, not {list(self.clip)}")
        return self


class Bucketized(Column):
    """The index of the range that a number lies in. A boundary belongs to the range above it."""

    bucketized: str
    """The column."""
    boundaries: list[FiniteFloat] | None = None
    """Where the ranges meet. By default, quantiles of the training rows."""
    n_buckets: int = Field(10, ge=2, le=100_000)
    """The number of quantile ranges."""

    @field_validator("boundaries")
    @classmethod
    def _sort(cls, boundaries: list[float] | None) -> list[float] | None:
        return boundaries and sorted(set(boundaries))


class Categorical(Column):
    """Text or whole numbers as categories, which a split divides into any two sets."""

    categorical: str
    """The column."""
    vocabulary: list[str] | None = None
    """The categories. By default, those of the training rows."""
    max_size: int = Field(100_000, ge=1, le=100_000_000)
    """Learn only this many of the most frequent categories."""


class Indicator(Column):
    """One feature for each category: 1 where the row has it, otherwise 0."""

    indicator: str
    """The column."""
    vocabulary: list[str] | None = Field(None, max_length=20_000)
    """The categories. By default, those of the training rows."""
    max_size: int = Field(100, ge=1, le=20_000)
    """Learn only this many of the most frequent categories."""


class Hashed(Column):
    """Text or whole numbers hashed to a fixed number of categories."""

    hashed: str
    """The column."""
    n_buckets: int = Field(1000, ge=2, le=1_000_000)
    """The number of categories."""


class Crossed(Column):
    """Several columns hashed together to one category. They keep their own features too."""

    crossed: list[str] = Field(min_length=2)
    """The columns. One that is declared as `bucketized` takes part with its bucket."""
    n_buckets: int = Field(1000, ge=2, le=1_000_000)
    """The number of categories."""


class DateParts(Column):
    """Parts of a date, each as a number. A time with an offset is first converted to UTC."""

    date_parts: str
    """The column."""
    parts: list[DatePart] = Field(["time", "month", "day", "weekday", "hour"], min_length=1)
    """`time` is seconds since 1970, and `weekday` is 0 for Monday."""


class Text(Column):
    """Free text in any language, turned into scores by a linear model of its tokens."""

    text: str
    """The column."""
    max_size: int = Field(50_000, ge=1, le=400_000)
    """Learn only this many of the most frequent tokens."""


KINDS = (
    "numeric",
    "bucketized",
    "categorical",
    "indicator",
    "hashed",
    "crossed",
    "date_parts",
    "text",
)


def _kind_of(column: Any) -> str | None:
    if isinstance(column, Column):
        return column.kind
    return next((kind for kind in KINDS if isinstance(column, dict) and kind in column), None)


AnyColumn = Annotated[
    Annotated[Numeric, Tag("numeric")]
    | Annotated[Bucketized, Tag("bucketized")]
    | Annotated[Categorical, Tag("categorical")]
    | Annotated[Indicator, Tag("indicator")]
    | Annotated[Hashed, Tag("hashed")]
    | Annotated[Crossed, Tag("crossed")]
    | Annotated[DateParts, Tag("date_parts")]
    | Annotated[Text, Tag("text")],
    Discriminator(
        _kind_of,
        custom_error_type="kind",
        custom_error_message=f"needs one of the keys {', '.join(KINDS)}, as in {{numeric: age}}",
    ),
]


class FeatureSettings(Section):
    """Which columns the model sees, and in what form."""

    include: list[str] | None = None
    """Infer features from these columns only, even if they look like row ids."""
    exclude: list[str] = []
    """Columns that the model must not see."""
    columns: list[AnyColumn] = []
    """Declared feature columns, of the kinds below. Each replaces its column's default feature."""
    preprocessing_fn: ImportPath | None = None
    """A TensorFlow Transform function whose outputs take the place of all inferred features."""

    @property
    def declared(self) -> list[str]:
        """The columns that declared features read."""
        return [name for column in self.columns for name in column.sources]

    @property
    def texts(self) -> list[str]:
        """The columns that are declared as free text."""
        return [column.text for column in self.columns if isinstance(column, Text)]

    @property
    def categories(self) -> list[str]:
        """The columns that are declared as categories, and not also as amounts."""
        amounts = {c.sources[0] for c in self.columns if isinstance(c, Numeric | Bucketized)}
        coded = [c for c in self.columns if isinstance(c, Categorical | Indicator | Hashed)]
        return sorted({column.sources[0] for column in coded} - amounts)
