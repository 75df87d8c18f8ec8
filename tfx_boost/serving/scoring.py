"""Scores a user's files, batch by batch."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from tfx_boost.config.data import ORIGIN, ColumnType, DataSettings
from tfx_boost.contract.arrays import read_ahead
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.reader import open_table
from tfx_boost.serving.attribution import (
    Background,
)
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.output_columns import Explaining, check_explaining, output_columns, slices
from tfx_boost.serving.row_checks import RowChecks, checked_background
from tfx_boost.serving.scoring_summary import ScoringSummary
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.serving.table_writer import ending_of, write_tables
from tfx_boost.serving.user_rows import name_of, open_rows

_NUMBERS = {"integer": pa.int64(), "float": pa.float64()}


def score_file(
    model_dir: str | Path | ServedModel,
    path: str | Path | list[Path],
    out: str | Path,
    *,
    explain: bool = False,
    reasons: int = 0,
    background: str | Path | None = None,
    keep: Sequence[str] = (),
    strict: bool = False,
    data: Mapping[str, Any] | None = None,
) -> ScoringSummary:
    """Write one row to `out` for each row of a table, in order.

    Args:
        path: A file, folder, glob, list of files or Delta Lake table. Or a database, with a `query`
            in `data`.
        explain: Add SHAP values. With more than two classes, those of the predicted class.
        reasons: Add this many of each row's strongest columns, with their values and SHAP values.
        background: A table that is written like `path`. With it, SHAP values are interventional.
        keep: Columns to copy to the output.
        strict: Write nothing if there is any warning: of an unseen category, a newly missing
            value, or a column that would stop a training run.
        data: Settings of the `data` section that differ from those of the training files.
    """
    out, keep = Path(out), list(dict.fromkeys(keep))
    ending_of(out)  # Refuses a wrong name before a query runs.
    check_explaining(explain, reasons, background)
    model = model_dir if isinstance(model_dir, ServedModel) else ServedModel.load(model_dir)
    summary = ScoringSummary(model_version=model.version, missing_shares=model.card.missing_shares)
    with tempfile.TemporaryDirectory() as scratch:
        files, settings = open_rows(model.card, path, data or {}, Path(scratch))
        _refuse_as_output(out, files)
        compared = None
        if background is not None:
            compared, summary.of_background = _background(model, background, data or {}, out)
            _refuse_warnings(summary, strict)
        explaining = Explaining(explain, reasons, compared) if explain or reasons else None
        _score(model, files, settings, out, explaining, keep, strict, summary)
    return summary


def _score(
    model: ServedModel,
    files: list[DataFile],
    settings: DataSettings,
    out: Path,
    explaining: Explaining | None,
    keep: list[str],
    strict: bool,
    summary: ScoringSummary,
) -> None:
    as_text = ending_of(out) != ".parquet"
    version = pa.scalar(summary.model_version, pa.int64())
    checks = RowChecks(model, summary)

    def scored() -> Iterator[pa.Table]:
        for whole, kept in _read(model.card, files, settings, keep, as_text, summary.notes):
            for rows in slices(model, len(whole), explaining):
                table = whole[rows]
                features = model.features(table)
                checks.add(table, features)
                outputs = output_columns(model, table, features, explaining, as_text)
                outputs["model_version"] = pa.repeat(version, len(table))
                if taken := outputs.keys() & keep:
                    raise ConfigError(f"Cannot keep {taken.pop()!r}: an output has that name.")
                yield pa.table({name: column[rows] for name, column in kept.items()} | outputs)
        checks.finish(name_of(files))
        _refuse_warnings(summary, strict)

    write_tables(read_ahead(scored()), out)


def _refuse_warnings(summary: ScoringSummary, strict: bool) -> None:
    if strict and summary.warnings:
        raise DataError(" ".join([*summary.warnings[:5], "Nothing was written."]))


def _refuse_as_output(out: Path, files: list[DataFile]) -> None:
    if out.exists() and any(out.samefile(file.path) for file in files):
        raise ConfigError(f"{out} is also an input. Write the predictions to another file.")


def _background(
    model: ServedModel, path: str | Path, given: Mapping[str, Any], out: Path
) -> tuple[Background, list[str]]:
    """With the warnings about its rows."""
    given = {key: value for key, value in given.items() if key not in ORIGIN}
    with tempfile.TemporaryDirectory() as scratch:
        files, settings = open_rows(model.card, path, given, Path(scratch))
        _refuse_as_output(out, files)
        tables = [table for table, _ in _read(model.card, files, settings, [], True, [])]
    return checked_background(model, pa.concat_tables(tables), name_of(files))


def _read(
    card: ModelCard,
    files: list[DataFile],
    settings: DataSettings,
    keep: list[str],
    as_text: bool,
    notes: list[str],
) -> Iterator[tuple[pa.Table, dict[str, pa.ChunkedArray]]]:
    """Each table of inputs with its kept columns: as written, or for Parquet with their numbers."""
    read = partial(open_table, files, settings, spellings=card.spellings, keeps_blank_rows=True)
    found = read(columns=keep).types if keep and not as_text else {}
    numbers = {name: _NUMBERS[kind] for name, kind in found.items() if kind in _NUMBERS}
    texts = [name for name in keep if name not in numbers]
    # Asked for as integers, numbers with fractions are not rounded to float32.
    exact: dict[str, ColumnType] = dict.fromkeys(numbers, "integer")
    pairs: Iterable[tuple[pa.Table, pa.Table]]
    if card.inputs.keys() & keep:  # The model's copy is rounded and has lost its missing markers.
        reader = read(card.inputs, list(card.inputs))
        pairs = zip(reader, read(exact, keep, verbatim=texts), strict=True)
    else:
        columns = [*card.inputs, *keep]
        reader = read(card.inputs | exact, columns, verbatim=texts)
        pairs = ((table, table) for table in reader)
    for table, copied in pairs:
        yield table, {name: _cast(copied, name, numbers.get(name, pa.string())) for name in keep}
    notes += reader.notes


def _cast(table: pa.Table, name: str, kind: pa.DataType) -> pa.ChunkedArray:
    try:
        return table[name].cast(kind, safe=kind == pa.int64())
    except pa.ArrowInvalid:
        raise DataError(
            f"Cannot keep {name!r} in Parquet: it starts with whole numbers and goes on with "
            "fractions. Write CSV, or set its type in data.types."
        ) from None
