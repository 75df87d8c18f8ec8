"""The few operations that every feature column comes down to.

A back end implements these, and knows nothing of feature columns. Each gives one or more columns,
and a missing value in gives missing values out.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config import features
from tfx_boost.contract.words import number_words
from tfx_boost.transform.plan import FeaturePlan, Stretch, stretch_of
from tfx_boost.transform.tokens import Lexicon


@dataclass(frozen=True)
class Read:
    """Inputs of one type, with their markers made missing."""

    names: list[str]


@dataclass(frozen=True)
class LookUp:
    """The code of each input's text, at `codes[word_ids[text] * len(names) + place]`."""

    names: list[str]
    word_ids: dict[str, int]
    codes: dict[int, int]


@dataclass(frozen=True)
class OneHot:
    source: LookUp
    size: int


@dataclass(frozen=True)
class Rescale:
    """Clips, takes the signed logarithm and standardises in float64, and rounds to float32."""

    source: Read
    clip: tuple[float, float] | None
    log: bool
    moments: tuple[float, float] | None


@dataclass(frozen=True)
class Bucket:
    """The number of ascending boundaries that a value reaches."""

    source: Read
    boundaries: NDArray[np.float64]


@dataclass(frozen=True)
class Hash:
    """FarmHash of the sources as text, joined by `CROSSING`."""

    sources: list[Read | Bucket]
    n_buckets: int


@dataclass(frozen=True)
class Calendar:
    source: Read
    parts: list[features.DatePart]


@dataclass(frozen=True)
class Tokens:
    """The sums of a text's tokens' weights, its number of words, and which flagged ones it has."""

    source: Read
    lexicon: Lexicon


Operation = Read | LookUp | OneHot | Rescale | Bucket | Hash | Calendar | Tokens


def lower(plan: FeaturePlan) -> list[Operation]:
    """In the order of the feature matrix. Plain columns of a type share one operation."""
    operations: list[Operation] = []
    for stretch, group in itertools.groupby(plan.columns, lambda c: stretch_of(c, plan.inputs)):
        columns = list(group)
        if stretch in (Stretch.FLOATS, Stretch.INTEGERS):
            operations.append(Read([column.sources[0] for column in columns]))
        elif stretch == Stretch.CODES:
            coded = [column for column in columns if isinstance(column, features.Categorical)]
            operations.append(_look_up(coded, plan))
        else:
            operations += [_derived(column, plan) for column in columns]
    return operations


def _derived(column: features.Column, plan: FeaturePlan) -> Operation:
    source = Read(column.sources)
    match column:
        case features.Numeric():
            moments = column.z_score if isinstance(column.z_score, tuple) else None
            return Rescale(source, column.clip, column.log, moments)
        case features.Bucketized():
            return _bucket(column)
        case features.Indicator():
            return OneHot(_look_up([column], plan), len(column.vocabulary or []))
        case features.Hashed():
            return Hash([source], column.n_buckets)
        case features.Crossed():
            buckets = {
                c.bucketized: _bucket(c) for c in plan.columns if isinstance(c, features.Bucketized)
            }
            sources = [buckets.get(name) or Read([name]) for name in column.crossed]
            return Hash(sources, column.n_buckets)
        case features.DateParts():
            return Calendar(source, column.parts)
        case features.Text():
            return Tokens(source, plan.texts[column.text].lexicon())
    raise TypeError(f"{column!r} is not derived one column at a time")


def _look_up(
    columns: Sequence[features.Categorical | features.Indicator], plan: FeaturePlan
) -> LookUp:
    """Markers get no code, which makes them missing. Comparing with each is far slower."""
    names = [column.sources[0] for column in columns]
    vocabularies = [column.vocabulary or [] for column in columns]
    return LookUp(names, *number_words(vocabularies, [plan.markers.get(it, []) for it in names]))


def _bucket(column: features.Bucketized) -> Bucket:
    boundaries = np.array(column.boundaries, np.float64)
    # A float column holds float32's 0.1, which must count as on the boundary that says 0.1.
    narrowed = np.where(boundaries % 1 == 0, boundaries, boundaries.astype(np.float32))
    return Bucket(Read(column.sources), np.sort(narrowed))
