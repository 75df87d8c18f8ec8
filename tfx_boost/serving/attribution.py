"""Contributions of a model's features, credited to the user's own columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.model.interventional_shap import interventional_shap
from tfx_boost.model.tree_shap import tree_shap
from tfx_boost.serving.served_model import ServedModel

Floats = NDArray[np.float64]

MAX_CELLS = 2**23
"""The most contributions to hold at once: rows times features times outputs."""


@dataclass(frozen=True)
class Attribution:
    """For each row, a base and a contribution from each column."""

    columns: list[str]
    values: Floats
    """Shape (rows, columns, outputs)."""
    base: Floats
    """Shape (rows, outputs)."""

    @property
    def total(self) -> Floats:
        return self.base + self.values.sum(axis=1)


@dataclass(frozen=True)
class Background:
    """The rows that stand in for an absent value in interventional SHAP."""

    features: Floats
    offset: float
    """Their mean."""

    @classmethod
    def of(cls, model: ServedModel, table: pa.Table) -> "Background":
        offset = model.offset(table)
        return cls(model.features(table), 0.0 if offset is None else offset.mean())


def credited_columns(model: ServedModel) -> list[str]:
    """The model's inputs, then any feature that is made from none of them."""
    names = [*model.card.inputs, *(name for names in feature_sources(model) for name in names)]
    return list(dict.fromkeys(names))


def feature_sources(model: ServedModel) -> list[list[str]]:
    """For each feature, the columns that get its credit."""
    pairs = zip(model.card.sources, model.ensemble.features, strict=True)
    return [names or [feature.name] for names, feature in pairs]


def credit_columns(model: ServedModel, by_feature: Floats) -> Floats:
    """Turn axis 1 from features into columns. The columns of a cross share its credit equally."""
    position = {name: index for index, name in enumerate(credited_columns(model))}
    sources = feature_sources(model)
    if sources == [[name] for name in position]:
        return by_feature
    by_column = np.zeros((len(by_feature), len(position), *by_feature.shape[2:]))
    for feature, names in enumerate(sources):
        for name in names:
            by_column[:, position[name]] += by_feature[:, feature] / len(names)
    return by_column


def attribute(
    model: ServedModel, by_feature: Floats, base: Floats, offset: Floats | None
) -> Attribution:
    """Credit contributions to the margin. The offset is the exposure column's contribution."""
    columns, values = credited_columns(model), credit_columns(model, by_feature)
    if model.card.exposure is not None and offset is not None:
        values[:, columns.index(model.card.exposure)] += offset[:, None]
    return Attribution(columns, values, np.broadcast_to(base, (len(values), values.shape[2])))


def shap_attribution(model: ServedModel, features: Floats, offset: Floats | None) -> Attribution:
    """Exact SHAP values, which add up to the served margin."""
    return attribute(model, *tree_shap(model.ensemble, features), offset)


def interventional_attribution(
    model: ServedModel, features: Floats, offset: Floats | None, background: Background
) -> Attribution:
    """Exact SHAP values that start from the background's mean margin.

    The features of one column, such as a date's parts, are present or absent together.
    """
    first: dict[frozenset[str], int] = {}
    sources = map(frozenset, feature_sources(model))
    leaders = np.array([first.setdefault(names, index) for index, names in enumerate(sources)])
    values, base = interventional_shap(model.ensemble, features, background.features, None, leaders)
    offset = None if offset is None else offset - background.offset
    return attribute(model, values, base + background.offset, offset)


def rows_at_once(model: ServedModel) -> int:
    return max(1, MAX_CELLS // (len(model.ensemble.features) * model.ensemble.n_outputs))


def contribution_names(prefix: str, columns: Sequence[str]) -> list[str]:
    """`<prefix>_<column>`. A column that is called `base` gets underscores until it is distinct."""
    spare = "base_"
    while spare in columns:
        spare += "_"
    return [f"{prefix}_{spare if name == 'base' else name}" for name in columns]


def contribution_arrays(
    prefix: str, columns: Sequence[str], values: Floats, base: Floats
) -> dict[str, pa.Array]:
    """Table columns for `values` of shape (rows, columns) and `base` of shape (rows,)."""
    arrays = dict(zip(contribution_names(prefix, columns), map(pa.array, values.T), strict=True))
    return {**arrays, f"{prefix}_base": pa.array(base)}
