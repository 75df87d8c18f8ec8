"""The feature columns of one model, with everything that was learned from the data filled in."""

from collections import Counter
from collections.abc import Collection, Iterator
from enum import IntEnum
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from pydantic import BaseModel

from tfx_boost.config.data import ColumnType
from tfx_boost.config.features import (
    AnyColumn,
    Bucketized,
    Categorical,
    Column,
    Crossed,
    DateParts,
    FeatureSettings,
    Hashed,
    Indicator,
    Numeric,
    Text,
)
from tfx_boost.config.section import Section
from tfx_boost.config.trainer import Objective
from tfx_boost.errors import ModelError
from tfx_boost.model.batch import Feature
from tfx_boost.model.task import Task
from tfx_boost.transform.text_model import TextModel

PLAN_NAME = "features.json"
USER_PREFIX = "user:"
"""Marks the outputs of the transform graph that come from the user's `preprocessing_fn`."""

Label = str | int | float


class Targets(Section):
    """The columns that are never features, and the objective if the user chose one."""

    label: str
    objective: Objective | None = None
    weight: str | None = None
    exposure: str | None = None
    group: str | None = None

    @property
    def columns(self) -> dict[str, str]:
        """From role to column."""
        return self.model_dump(include={"label", "weight", "exposure", "group"}, exclude_none=True)


class UserOutput(BaseModel, frozen=True):
    """One output of the user's `preprocessing_fn`."""

    name: str
    sources: list[str]
    width: int
    n_categories: int


class FeaturePlan(BaseModel, frozen=True):
    """Enough to rebuild the transform graph, and to say what each of its features is."""

    settings: FeatureSettings
    targets: Targets
    objective: Objective
    label_type: ColumnType
    classes: list[Label]
    inputs: dict[str, ColumnType]
    left_out: dict[str, ColumnType]
    """Row ids, empty and new columns, and those that a `preprocessing_fn` makes nothing of."""
    markers: dict[str, list[str]]
    """By input, the values that mean missing."""
    columns: list[AnyColumn]
    """In the order of the feature matrix. The user's outputs follow them."""
    texts: dict[str, TextModel] = {}
    """By input, what its `text` column has learnt."""
    user_outputs: list[UserOutput] = []
    extends_serving: bool = False
    """Whether the serving model's trees fit these features, and training continues from them."""
    missing_shares: dict[str, float]
    notes: list[str]

    @property
    def task(self) -> Task:
        return Task(self.objective, len(self.classes))

    @cached_property
    def features(self) -> list[Feature]:
        seen: Counter[str] = Counter()
        features = []
        for feature, _ in self._described():
            seen[feature.name] += 1
            repeat = f" #{seen[feature.name]}" if seen[feature.name] > 1 else ""
            features.append(Feature(feature.name + repeat, feature.n_categories))
        return features

    @property
    def sources(self) -> list[list[str]]:
        return [sources for _, sources in self._described()]

    def only(self, features: Collection[int]) -> tuple["FeaturePlan", list[int]]:
        """The part that makes at least these features, and the indices of all that it makes."""
        if self.user_outputs or not features:
            return self, list(range(len(self.features)))
        wanted, columns, made, start = set(features), [], list[int](), 0
        for column in self.columns:
            own = range(start, start := start + len(_features_of(column, self.texts)))
            if isinstance(column, Bucketized) or not wanted.isdisjoint(own):  # A cross may need it.
                columns.append(column)
                made += own
        read = {name for column in columns for name in column.sources}
        # Dates stay, since a request with a wrong one is refused.
        inputs = {name: it for name, it in self.inputs.items() if name in read or it == "date"}
        fields = {name: getattr(self, name) for name in FeaturePlan.model_fields}
        # Not `model_copy`, which would keep the cached `features`.
        return FeaturePlan.model_validate(fields | {"columns": columns, "inputs": inputs}), made

    def starts_of_text(self, name: str) -> list[int]:
        """For each `text` column that reads an input, the place of its first feature."""
        widths = (len(_features_of(column, self.texts)) for column in self.columns)
        starts = zip(self.columns, accumulate(widths, initial=0), strict=False)
        return [start for it, start in starts if isinstance(it, Text) and it.text == name]

    def _described(self) -> Iterator[tuple[Feature, list[str]]]:
        for column in self.columns:
            for feature in _features_of(column, self.texts):
                yield feature, column.sources
        for output in self.user_outputs:
            for index in range(output.width):
                name = output.name if output.width == 1 else f"{output.name}[{index}]"
                yield Feature(name, output.n_categories), output.sources


def _features_of(column: Column, texts: dict[str, TextModel]) -> list[Feature]:
    name = " x ".join(column.sources)
    match column:
        case Numeric():
            return [Feature(name)]
        case Categorical():
            return [Feature(name, max(len(column.vocabulary or []), 1))]
        case Indicator():
            return [Feature(f"{name}={value}") for value in column.vocabulary or []]
        case Hashed() | Crossed():
            return [Feature(name, column.n_buckets)]
        case DateParts():
            return [Feature(f"{name}.{part}") for part in column.parts]
        case Text():
            return [Feature(f"{name}.{part}") for part in texts[name].feature_names]
        case _:
            return [Feature(f"{name}.bucket")]


class Stretch(IntEnum):
    """The parts of the feature matrix, in order. One op serves all the columns of a plain one."""

    FLOATS, DERIVED_FLOATS, INTEGERS, CODES, DERIVED_INTEGERS = range(5)


def stretch_of(column: Column, types: dict[str, ColumnType]) -> Stretch:
    if isinstance(column, Numeric):
        if not column.is_plain:
            return Stretch.DERIVED_FLOATS
        return Stretch.INTEGERS if types[column.numeric] == "integer" else Stretch.FLOATS
    return Stretch.CODES if isinstance(column, Categorical) else Stretch.DERIVED_INTEGERS


def read_plan(transform_graph: Path) -> FeaturePlan:
    if not (transform_graph / PLAN_NAME).exists():
        raise ModelError(
            f"{transform_graph} was not written by tfx-boost's Transform. Give your "
            "`preprocessing_fn` to that component, under `features`."
        )
    return FeaturePlan.model_validate_json((transform_graph / PLAN_NAME).read_bytes())
