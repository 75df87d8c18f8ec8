"""From the user's settings and the training rows to a FeaturePlan."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.config.data import ColumnType
from tfx_boost.config.features import (
    Bucketized,
    Categorical,
    Column,
    DateParts,
    FeatureSettings,
    Indicator,
    Numeric,
    Text,
)
from tfx_boost.config.section import nearest
from tfx_boost.contract.arrays import as_numbers
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.examples.entities import DISTINCT_SHARE, MIN_ROWS, is_id_name, is_row_id
from tfx_boost.examples.prose import is_free_text
from tfx_boost.examples.shards import StoredRows
from tfx_boost.transform.objective import choose_objective, notes_on_objective
from tfx_boost.transform.plan import FeaturePlan, Label, Targets, stretch_of
from tfx_boost.transform.profile import TableProfile, profile_rows
from tfx_boost.transform.schema import Treatment

_ACCEPTED_TYPES = {
    "numeric": ("integer", "float"),
    "bucketized": ("integer", "float"),
    "date_parts": ("date", "text"),
    "text": ("text",),
}


def plan_features(
    rows: StoredRows,
    types: dict[str, ColumnType],
    markers: Callable[[str], list[str]],
    targets: Targets,
    settings: FeatureSettings,
    previous: FeaturePlan | None = None,
    lost: Collection[str] = (),
    schema: Mapping[str, Treatment] = {},
    split_keys: Collection[str] = (),
    n_missing: Mapping[str, int] = {},
) -> FeaturePlan:
    """Infer the columns that the user did not declare, except the `lost`, and fit them all.

    Text columns learn from the label, which is left to `learn_texts`. Floats that need no
    fitting are not read, if `n_missing` tells how many rows lack them.
    """
    _check_columns(types, targets, settings, previous.settings.exclude if previous else [])
    offered = _offered(types, targets, settings)
    dropped = [name for name in offered if schema.get(name) == "dropped"]
    _check_schema(schema, types, settings, offered)
    categories = {name for name in offered if schema.get(name) == "category"}
    types = types | {name: "float" for name in offered if schema.get(name) == "float"}
    unused = unused_columns(types, targets, settings)
    names = [name for name in types if name not in unused]
    counted = {name for name in offered if types[name] == "text"} | {targets.label, *categories}
    counted |= {c.sources[0] for c in settings.columns if isinstance(c, Categorical | Indicator)}
    needed = {*counted, *settings.declared}
    plain = (it for it in names if it not in needed and rows.schema.field(it).type == pa.float32())
    profile = profile_rows(
        rows, names, counted, {it: n_missing[it] for it in plain if it in n_missing}
    )
    objective, classes = choose_objective(targets, profile, previous)

    notes = notes_on_objective(targets, profile, objective)
    notes += _classes_alike(classes)
    notes += [f"{name!r} is left out: the schema drops it." for name in dropped]
    inferred: list[Column] = []
    if not settings.preprocessing_fn:
        replaced = {column.sources[0] for column in settings.columns if column.kind != "crossed"}
        for name in offered:
            if name in replaced or name in dropped:
                continue
            has_words = types[name] == "text" and _is_free_text(name, profile, previous, split_keys)
            if name in lost:
                notes.append(f"{name!r} is left out: the newest file does not have it.")
            elif reason := _reason_to_leave_out(
                name, types[name], has_words, profile, settings, previous, split_keys
            ):
                notes.append(f"{name!r} is left out: {reason}.")
            elif has_words:
                inferred.append(Text(text=name))
            else:
                inferred.append(
                    _default_column(name, "text" if name in categories else types[name])
                )

    columns = [_fit(column, profile) for column in (*inferred, *settings.columns)]
    _check_categories(columns, profile)
    used = {name for column in columns for name in column.sources}
    used |= set(offered).difference(dropped) if settings.preprocessing_fn else set()
    if not used:
        raise DataError(" ".join(["No column is left to predict the label from.", *notes]))
    inputs = {name: kind for name, kind in types.items() if name in used}
    return FeaturePlan(
        settings=settings,
        targets=targets,
        objective=objective,
        label_type=types[targets.label],
        classes=classes,
        inputs=inputs,
        left_out={name: types[name] for name in offered if name not in inputs},
        markers={name: found for name in names if (found := markers(name))},
        columns=sorted(columns, key=lambda column: stretch_of(column, types)),
        missing_shares={name: profile.n_missing[name] / profile.n_rows for name in inputs},
        notes=notes,
    )


def unused_columns(
    names: Collection[str],
    targets: Targets,
    settings: FeatureSettings,
    previous: FeaturePlan | None = None,
) -> set[str]:
    """Those that cannot matter to the model. The `previous` plan tells which are row ids."""
    offered = set(_offered(names, targets, settings))
    if previous is not None and previous.settings == settings:
        offered.difference_update(previous.left_out)
    return set(names).difference(offered, settings.declared, targets.columns.values())


def candidate_columns(
    names: Collection[str],
    targets: Targets,
    settings: FeatureSettings,
    previous: FeaturePlan | None,
) -> list[str]:
    """Those that features may be made from, before the rows have been looked at."""
    offered = _offered(names, targets, settings)
    if previous is not None and settings.include is None and not settings.preprocessing_fn:
        offered = [it for it in offered if it in previous.inputs or _was_withheld(it, previous)]
    wanted = {*offered, *settings.declared}.difference(targets.columns.values())
    return [name for name in names if name in wanted]


def _classes_alike(classes: list[Label]) -> list[str]:
    """A note on the first two classes that may be one. They may also be letters or genotypes."""
    first: dict[str, str] = {}
    for label in classes:
        if (
            isinstance(label, str)
            and first.setdefault(key := label.casefold().rstrip("."), label) != label
        ):
            return [
                f"{first[key]!r} and {label!r} are taken as two classes. If they are one, merge "
                "them with `data.label_map`."
            ]
    return []


def _offered(names: Collection[str], targets: Targets, settings: FeatureSettings) -> list[str]:
    """The columns that features are inferred from."""
    hidden = {*targets.columns.values(), *settings.exclude}
    wanted = set(names if settings.include is None else settings.include) - hidden
    return [name for name in names if name in wanted]


def _check_columns(
    types: dict[str, ColumnType],
    targets: Targets,
    settings: FeatureSettings,
    long_excluded: list[str],
) -> None:
    """Refuse settings that name a column which is absent, of the wrong type or off limits."""
    named = {role: [name] for role, name in targets.columns.items()} | {
        # An excluded column may leave the data, once a run has shown that its name is no typo.
        "features.exclude": [name for name in settings.exclude if name not in long_excluded],
        "features.include": settings.include or [],
        "features.columns": settings.declared,
    }
    for setting, names in named.items():
        for name in names:
            if name not in types:
                raise ConfigError(
                    f"`{setting}` names {name!r}, but the data has no such column. "
                    + nearest(name, list(types))
                )
    for role, name in targets.columns.items():
        if name in (*settings.declared, *(settings.include or [])):
            raise ConfigError(f"{name!r} is the {role}, so it cannot be a feature.")
        if role in ("weight", "exposure") and types[name] not in ("integer", "float"):
            raise ConfigError(f"The {role} {name!r} must hold numbers, not {types[name]}.")
    for column in settings.columns:
        for name in column.sources:
            if name in settings.exclude:
                raise ConfigError(f"{name!r} is in both `features.exclude` and `features.columns`.")
            if types[name] not in _ACCEPTED_TYPES.get(column.kind, (types[name],)):
                raise ConfigError(
                    f"{name!r} is declared as {column.kind}, but its type is {types[name]}. "
                    "`data.types` sets a column's type."
                )


def _check_schema(
    schema: Mapping[str, Treatment],
    types: dict[str, ColumnType],
    settings: FeatureSettings,
    offered: list[str],
) -> None:
    for name in (*settings.declared, *(settings.include or [])):
        if schema.get(name) == "dropped":
            raise ConfigError(f"`features` names {name!r}, but the schema drops it.")
    for name in offered:
        if schema.get(name) in ("integer", "float") and types[name] in ("text", "date"):
            raise ConfigError(
                f"The schema has {name!r} as a number, but it was read as {types[name]}. Correct "
                "the schema, or how the column is read with `data.types` and `data.missing`."
            )


def _reason_to_leave_out(
    name: str,
    kind: ColumnType,
    has_words: bool,
    profile: TableProfile,
    settings: FeatureSettings,
    previous: FeaturePlan | None,
    split_keys: Collection[str],
) -> str | None:
    if settings.include is not None or (previous is not None and name in previous.inputs):
        return None
    if profile.n_missing[name] == profile.n_rows:
        return "it is empty"
    if not has_words and _is_row_id(name, kind, profile):
        return "it looks like a row id. To use it, declare it under `features.columns`"
    if not has_words and name in split_keys and (kind == "text" or is_id_name(name)):
        return "the split keeps its values apart. To use it, declare it under `features.columns`"
    if previous is not None and not _was_withheld(name, previous):
        return (
            "the serving model does not use it, so its clients may not send it. To use it, "
            "declare it under `features.columns`"
        )
    return None


def _is_free_text(
    name: str, profile: TableProfile, previous: FeaturePlan | None, split_keys: Collection[str]
) -> bool:
    if previous is not None and name in previous.texts and name not in previous.settings.declared:
        return True
    n_filled = profile.n_rows - profile.n_missing[name]
    return is_free_text(profile.counts[name], n_filled, name in split_keys)


def _is_row_id(name: str, kind: ColumnType, profile: TableProfile) -> bool:
    if kind != "text":
        is_read = profile.sample.schema.get_field_index(name) >= 0
        return is_read and is_row_id(name, profile.sample[name], profile.n_rows)
    counts = profile.counts[name]["counts"]
    n_counted = pc.sum(counts).as_py() or 0
    return n_counted >= MIN_ROWS and len(counts) >= DISTINCT_SHARE * n_counted


def _was_withheld(name: str, previous: FeaturePlan) -> bool:
    """Whether settings kept the column from the serving model, so offering it now is a choice."""
    return not _offered([name], previous.targets, previous.settings) or bool(
        previous.settings.preprocessing_fn
    )


def _default_column(name: str, kind: ColumnType) -> Column:
    if kind == "date":
        return DateParts(date_parts=name)
    return Categorical(categorical=name) if kind == "text" else Numeric(numeric=name)


def _fit(column: Column, profile: TableProfile) -> Column:
    name = column.sources[0]
    match column:
        case Categorical() | Indicator():
            learned = column.vocabulary or map(_text, profile.most_frequent(name, column.max_size))
            return column.model_copy(update={"vocabulary": list(dict.fromkeys(learned))})
        case Bucketized(boundaries=None):
            shares = np.arange(1, column.n_buckets) / column.n_buckets
            quantiles = np.quantile(_finite(profile.sample[name]), shares, method="higher")
            return column.model_copy(update={"boundaries": np.unique(quantiles).tolist()})
        case Numeric(z_score=True):
            values = np.clip(_finite(profile.sample[name]), *(column.clip or (-np.inf, np.inf)))
            values = np.sign(values) * np.log1p(np.abs(values)) if column.log else values
            moments = float(values.mean()), float(values.std()) or 1.0
            return column.model_copy(update={"z_score": moments})
    return column


def _text(value: str | float) -> str:
    return value if isinstance(value, str) else str(round(float(value)))


def _finite(column: pa.ChunkedArray) -> np.ndarray:
    """The column's finite values, or a single 0 if it has none."""
    values = as_numbers(column)
    values = values[np.isfinite(values)]
    return values if len(values) else np.zeros(1)


def _check_categories(columns: list[Column], profile: TableProfile) -> None:
    bucketized = {column.sources[0] for column in columns if column.kind == "bucketized"}
    for column in columns:
        if column.kind in _ACCEPTED_TYPES:
            continue
        for name in column.sources:
            values = profile.sample[name]
            if not pa.types.is_floating(values.type):
                continue
            is_whole = pc.all(pc.equal(pc.round(values), values), min_count=0).as_py()
            if not is_whole and not (column.kind == "crossed" and name in bucketized):
                raise ConfigError(
                    f"{name!r} holds fractions, so it cannot be {column.kind}. Declare it as "
                    "bucketized, or read it as text with `data.types`. A schema's BYTES or "
                    "`is_categorical` also makes a column categorical."
                )
