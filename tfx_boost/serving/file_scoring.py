"""Reads and scores some of a user's files: all of them, or one shard."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.reader import TableReader, open_table
from tfx_boost.serving.output_columns import Explaining, output_columns, slices
from tfx_boost.serving.row_checks import RowChecks
from tfx_boost.serving.served_model import ServedModel

_NUMBERS = {"integer": pa.int64(), "float": pa.float64()}

Rows = tuple[pa.Table, pa.Table]
"""A table with the model's inputs, and one of the same rows with the columns to keep."""


@dataclass(frozen=True)
class FileScorer:
    model: ServedModel
    settings: DataSettings
    folder_types: dict[str, ColumnType]
    explaining: Explaining | None = None
    keep: Sequence[str] = ()
    as_text: bool = True
    kept_numbers: dict[str, pa.DataType] = field(default_factory=dict)
    """The other kept columns are copied as they are written."""

    def find_numbers(self, files: Sequence[DataFile]) -> dict[str, pa.DataType] | None:
        """The kept columns that start with numbers. None if the files have no rows."""
        reader = self._open(files, None, self.keep)
        if next(reader.batches(), None) is None:
            return None
        return {name: _NUMBERS[kind] for name, kind in reader.types.items() if kind in _NUMBERS}

    def readers(self, files: Sequence[DataFile]) -> list[TableReader]:
        """That of the inputs, and another if it cannot give the kept columns too."""
        inputs, keep = self.model.card.inputs, self.keep
        texts = [name for name in keep if name not in self.kept_numbers]
        # Asked for as integers, numbers with fractions are not rounded to float32.
        exact: dict[str, ColumnType] = dict.fromkeys(self.kept_numbers, "integer")
        if inputs.keys() & keep:  # The model's copy is rounded and has lost its missing markers.
            return [self._open(files, inputs, list(inputs)), self._open(files, exact, keep, texts)]
        return [self._open(files, inputs | exact, [*inputs, *keep], texts)]

    def score(self, rows: Rows, checks: RowChecks) -> Iterator[pa.Table]:
        (whole, copied), model = rows, self.model
        kept = {it: _cast(copied, it, self.kept_numbers.get(it, pa.string())) for it in self.keep}
        for part in slices(model, len(whole), self.explaining):
            table = whole[part]
            features = model.features(table)
            checks.add(table, features)
            outputs = output_columns(model, table, features, self.explaining, self.as_text)
            outputs["model_version"] = pa.repeat(pa.scalar(model.version, pa.int64()), len(table))
            if taken := outputs.keys() & self.keep:
                raise ConfigError(f"Cannot keep {taken.pop()!r}: an output has that name.")
            yield pa.table({name: column[part] for name, column in kept.items()} | outputs)

    def _open(
        self,
        files: Sequence[DataFile],
        types: dict[str, ColumnType] | None,
        columns: Sequence[str],
        verbatim: Sequence[str] = (),
    ) -> TableReader:
        return open_table(
            files,
            self.settings,
            types,
            columns,
            verbatim=verbatim,
            spellings=self.model.card.spellings,
            keeps_blank_rows=True,
            folder_types=self.folder_types,
        )


def paired(of_readers: Iterable[Iterable[pa.Table]]) -> Iterator[Rows]:
    return ((tables[0], tables[-1]) for tables in zip(*of_readers, strict=True))


def _cast(table: pa.Table, name: str, kind: pa.DataType) -> pa.ChunkedArray:
    try:
        return table[name].cast(kind, safe=kind == pa.int64())
    except pa.ArrowInvalid:
        raise DataError(
            f"Cannot keep {name!r} in Parquet: it starts with whole numbers and goes on with "
            "fractions. Write CSV, or set its type in data.types."
        ) from None
