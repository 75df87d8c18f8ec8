"""Scores a user's files, batch by batch."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ValidationError

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.model.links import apply_link
from tfx_boost.model.prediction import predict_margins
from tfx_boost.serving.attribution import (
    Floats,
    contribution_arrays,
    rows_at_once,
    shap_attribution,
    telling_output,
)
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.serving.table_writer import ending_of, write_tables
from tfx_boost.tables.arrays import read_ahead
from tfx_boost.tables.files import format_of, list_files
from tfx_boost.tables.reader import open_table

N_EXAMPLES = 3
MISSING_RISE = 0.1
_NUMBERS = {"integer": pa.int64(), "float": pa.float64()}


class ScoringSummary(BaseModel):
    rows: int = 0
    unseen: Counter[str] = Counter()
    """By column, the rows with a category that the model does not know and takes as missing."""
    unseen_examples: dict[str, list[str]] = {}
    missing: Counter[str] = Counter()
    """By column, the rows that lack it."""
    missing_shares: dict[str, float] = {}
    """By column, the share of training rows that lacked it."""
    notes: list[str] = []
    """How the files were read."""

    @property
    def newly_missing(self) -> dict[str, int]:
        """The counts of the columns that training rows never lacked, or far more rarely."""

        def most_expected(share: float) -> float:
            noise = 5 * math.sqrt(self.rows * share * (1 - share))
            return share and self.rows * share + max(noise, self.rows * MISSING_RISE)

        return {
            name: count
            for name, count in self.missing.items()
            if count > most_expected(self.missing_shares.get(name, 1))
        }

    @property
    def warnings(self) -> list[str]:
        """The counts as sentences."""
        of_all = f"of {self.rows:,} rows"
        return [
            f"Column {name!r} has a category that the model does not know in {count:,} {of_all}, "
            f"such as {', '.join(map(repr, self.unseen_examples[name]))}."
            for name, count in self.unseen.items()
        ] + [
            f"Column {name!r} is missing in {count:,} {of_all}, "
            f"against {100 * self.missing_shares[name]:.2g}% of the training rows."
            for name, count in self.newly_missing.items()
        ]


def score_file(
    model_dir: str | Path | ServedModel,
    path: str | Path,
    out: str | Path,
    *,
    explain: bool = False,
    keep: Sequence[str] = (),
    strict: bool = False,
    data: Mapping[str, Any] | None = None,
) -> ScoringSummary:
    """Write one row to `out` for each row of the file, folder or glob at `path`, in order.

    Args:
        explain: Add SHAP values. With more than two classes, those of the predicted class.
        keep: Columns to copy to the output.
        strict: Write nothing if any category is unseen or any value newly missing.
        data: Settings of the `data` section that differ from those of the training files.
    """
    files, out, keep = list_files(str(path)), Path(out), list(dict.fromkeys(keep))
    as_text = ending_of(out) != ".parquet"
    if out.exists() and any(out.samefile(file) for file in files):
        raise ConfigError(f"{out} is also an input. Write the predictions to another file.")
    model = model_dir if isinstance(model_dir, ServedModel) else ServedModel.load(model_dir)
    settings = _reading_settings(model.card, files, data or {})
    summary = ScoringSummary(missing_shares=model.card.missing_shares)

    def scored() -> Iterator[pa.Table]:
        for whole, kept in _read(model.card, files, settings, keep, as_text, summary.notes):
            step = rows_at_once(model) if explain else len(whole)
            for rows in (slice(start, start + step) for start in range(0, len(whole), step)):
                table = whole[rows]
                features = model.features(table)
                _count_surprises(summary, model, table, features)
                outputs = _outputs(model, features, model.offset(table), explain, as_text)
                if taken := outputs.keys() & keep:
                    raise ConfigError(f"Cannot keep {taken.pop()!r}: an output has that name.")
                yield pa.table({name: column[rows] for name, column in kept.items()} | outputs)
        if strict and summary.warnings:
            raise DataError(" ".join([*summary.warnings[:5], "Nothing was written."]))

    write_tables(read_ahead(scored()), out)
    return summary


def _reading_settings(card: ModelCard, files: list[Path], given: Mapping[str, Any]) -> DataSettings:
    stored = card.data.model_dump(exclude={"path", "eval_path"}) if card.data else {}
    if format_of(files[0]) != "csv" or ".csv" in files[0].suffixes:  # The name settles it.
        stored["format"] = None
    try:
        return DataSettings(**{**stored, **given, "path": str(files[0])})
    except ValidationError as error:
        first = error.errors()[0]
        raise ConfigError(
            f"{'.'.join(['data', *map(str, first['loc'])])}: {first['msg']}"
        ) from None


def _read(
    card: ModelCard,
    files: list[Path],
    settings: DataSettings,
    keep: list[str],
    as_text: bool,
    notes: list[str],
) -> Iterator[tuple[pa.Table, dict[str, pa.ChunkedArray]]]:
    """Each table of inputs with its kept columns: as written, or for Parquet with their numbers."""
    found = open_table(files, settings, columns=keep).types if keep and not as_text else {}
    numbers = {name: _NUMBERS[kind] for name, kind in found.items() if kind in _NUMBERS}
    texts = [name for name in keep if name not in numbers]
    # Asked for as integers, numbers with fractions are not rounded to float32.
    exact: dict[str, ColumnType] = dict.fromkeys(numbers, "integer")
    pairs: Iterable[tuple[pa.Table, pa.Table]]
    if card.inputs.keys() & keep:  # The model's copy is rounded and has lost its missing markers.
        reader = open_table(files, settings, card.inputs, list(card.inputs))
        pairs = zip(reader, open_table(files, settings, exact, keep, verbatim=texts), strict=True)
    else:
        columns = [*card.inputs, *keep]
        reader = open_table(files, settings, card.inputs | exact, columns, verbatim=texts)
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


def _outputs(
    model: ServedModel, features: Floats, offset: Floats | None, explain: bool, as_text: bool
) -> dict[str, pa.Array]:
    margins = predict_margins(model.ensemble, features, offset)
    predicted = apply_link(model.ensemble.link, margins)
    if classes := model.card.classes:
        labels = pa.array([str(label) for label in classes] if as_text else classes)
        outputs = {"prediction": labels.take(predicted.argmax(axis=1))}
        outputs |= {f"probability_{it}": pa.array(predicted[:, n]) for n, it in enumerate(classes)}
    else:
        outputs = {"prediction": pa.array(predicted[:, 0])}
    if explain:
        shap = shap_attribution(model, features, offset)
        rows, output = np.arange(len(margins)), telling_output(margins)
        values, base = shap.values[rows, :, output], shap.base[rows, output]
        outputs["margin"] = pa.array(margins[rows, output])
        outputs |= contribution_arrays("shap", shap.columns, values, base)
    return outputs


def _count_surprises(
    summary: ScoringSummary, model: ServedModel, table: pa.Table, features: Floats
) -> None:
    card = model.card
    summary.rows += len(table)
    for name in card.inputs:
        summary.missing[name] += table[name].null_count

    unknown: dict[str, np.ndarray] = {}
    for index, (feature, sources) in enumerate(
        zip(model.ensemble.features, card.sources, strict=True)
    ):
        if len(sources) == 1 and (feature.n_categories or card.inputs[sources[0]] == "text"):
            unknown[sources[0]] = unknown.get(sources[0], False) | np.isnan(features[:, index])
    for name, rows in unknown.items():
        if values := table[name].filter(pa.array(rows)).drop_null():
            summary.unseen[name] += len(values)
            found = map(str, values.unique()[:N_EXAMPLES].to_pylist())
            examples = dict.fromkeys([*summary.unseen_examples.get(name, []), *found])
            summary.unseen_examples[name] = list(examples)[:N_EXAMPLES]
