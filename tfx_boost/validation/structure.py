"""What the reader's record shows without statistics: columns, types and rows without a label."""

from collections.abc import Iterator
from pathlib import Path

from tensorflow_metadata.proto.v0.schema_pb2 import DEPRECATED, Schema

from tfx_boost.config.data import ColumnType
from tfx_boost.config.validation import ValidationSettings
from tfx_boost.examples.info import TableInfo, TypeChange
from tfx_boost.validation.checks import least_share
from tfx_boost.validation.findings import Finding

_WORDS: dict[ColumnType, str] = {
    "integer": "whole numbers",
    "float": "numbers",
    "text": "text",
    "date": "dates",
}


def structural_findings(
    info: TableInfo, earlier: TableInfo | None, label: str, settings: ValidationSettings
) -> Iterator[Finding]:
    yield from _lost_columns(info, earlier)
    yield from _unlabelled(info, label, settings.max_unlabelled)
    yield from map(changed_type, info.type_changes)
    if earlier:
        yield from _changed_columns(info, earlier)
        yield from _repeated_rows(info, earlier, label)


def changed_type(change: TypeChange) -> Finding:
    return Finding(
        column=change.column,
        kind="changed_type",
        stops=True,
        where=change.place,
        expected=_WORDS[change.expected],
        found="other text",
        examples=change.examples,
        remedy="If it means missing, add it to data.missing. Accepted, the column is text.",
    )


def lost_column(name: str, kind: ColumnType, where: str) -> Finding:
    return _lost(name, where, f"a column of {_WORDS[kind]}")


def absent_from_data(schema: Schema, info: TableInfo) -> Iterator[Finding]:
    for feature in schema.feature:
        is_in_use = not feature.deprecated and feature.lifecycle_stage != DEPRECATED
        if is_in_use and feature.name not in info.types:
            yield _lost(feature.name, "the data", "the column that the schema names")


def _lost_columns(info: TableInfo, earlier: TableInfo | None) -> Iterator[Finding]:
    """The last file of the serving model's run says what to expect, or else the first of this."""
    known = {file.digest for file in earlier.files} if earlier else set()
    new_files = [file for file in info.files if file.digest not in known]
    source = earlier or info
    with_rows = [file for file in source.files if file.rows]
    optional = {*source.empty, *with_rows[-1 if earlier else 0].absent}
    for name, kind in source.types.items():
        lacking = [file for file in new_files if name in file.absent or name not in info.types]
        if name not in optional and (lacking or name not in info.types):
            where = Path(lacking[0].path).name if lacking else "the data"
            yield lost_column(name, kind, where)


def _lost(name: str, where: str, expected: str) -> Finding:
    return Finding(
        column=name,
        kind="lost_column",
        stops=True,
        where=where,
        expected=expected,
        found="no such column",
    )


def _unlabelled(info: TableInfo, label: str, limit: float) -> Iterator[Finding]:
    counts = [
        (span.name, span.unlabelled, span.rows)
        for span in info.spans
        if least_share(span.unlabelled, span.unlabelled + span.rows) > limit / 2
    ]
    for where, dropped, kept in [*counts, ("the data", info.unlabelled, sum(info.rows.values()))]:
        if dropped > limit * (dropped + kept):
            yield Finding(
                column=label,
                kind="unlabelled",
                stops=True,
                where=where,
                expected=f"at most {limit:.0%} of rows without a label",
                found=f"{dropped / (dropped + kept):.1%} ({dropped:,} rows)",
                remedy="To train without them, raise validation.max_unlabelled.",
            )


def _repeated_rows(info: TableInfo, earlier: TableInfo, label: str) -> Iterator[Finding]:
    """It is put down to the label, as the id is no feature and so would stop nothing."""
    before = {file.serial: file for file in earlier.files}
    for file in info.files:
        then = before.get(file.serial)
        if then and then.id_column and file.copies > 0.1 * max(file.rows - then.rows, 100):
            yield Finding(
                column=label,
                kind="repeated_rows",
                stops=True,
                where=Path(file.path).name,
                expected=f"one row for each {then.id_column!r}",
                found=f"{file.copies:,} copies of other rows",
                remedy="A batch may have been loaded twice.",
            )


def _changed_columns(info: TableInfo, earlier: TableInfo) -> Iterator[Finding]:
    for name, kind in info.types.items():
        was = earlier.types.get(name)
        if was is None:
            yield Finding(
                column=name,
                kind="new_column",
                stops=False,
                where="the data",
                expected="no such column",
                found=f"a column of {_WORDS[kind]}",
            )
        elif (was, kind) == ("integer", "float"):
            yield Finding(
                column=name,
                kind="widened",
                stops=False,
                where="the data",
                expected=_WORDS[was],
                found="fractions",
            )
