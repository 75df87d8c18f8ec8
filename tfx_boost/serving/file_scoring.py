"""Reads and scores some of a user's files: all of them, or one shard."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.errors import ConfigError
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.dividing import Shard, on_this_disk
from tfx_boost.readers.reader import TableReader, UnreadableValuesError, open_table
from tfx_boost.serving.output_columns import Explaining, output_columns, slices
from tfx_boost.serving.row_checks import RowChecks
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.sharding.workers import Workers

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

    def with_kept_numbers(self, shards: list[Shard], workers: Workers) -> "FileScorer":
        """It reads all rows, since a code such as 02102, or a fraction, may come in the last."""
        found = list(workers.map_threaded(self._kept_types, shards))
        numbers = {}
        for name in self.keep:
            kinds = {types[name] for types in found if types.get(name)}
            if kinds <= {"integer", "float"}:
                numbers[name] = pa.int64() if kinds == {"integer"} else pa.float64()
        return replace(self, kept_numbers=numbers)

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
        kept = {
            name: copied[name].cast(self.kept_numbers.get(name, pa.string()), safe=False)
            for name in self.keep
        }
        for part in slices(model, len(whole), self.explaining):
            table = whole[part]
            features = model.features(table)
            checks.add(table, features)
            outputs = output_columns(model, table, features, self.explaining, self.as_text)
            outputs["model_version"] = pa.repeat(pa.scalar(model.version, pa.int64()), len(table))
            if taken := outputs.keys() & self.keep:
                raise ConfigError(f"Cannot keep {taken.pop()!r}: an output has that name.")
            yield pa.table({name: column[part] for name, column in kept.items()} | outputs)

    def _kept_types(self, shard: Shard) -> dict[str, ColumnType | None]:
        texts: list[str] = []
        with on_this_disk(shard) as files:
            while True:
                reader = self._open(files, None, self.keep, texts)
                try:
                    deque(reader.batches(), maxlen=0)
                except UnreadableValuesError as failure:
                    texts = [*texts, *(fault.column.name for fault in failure.faults)]
                else:
                    return reader.found_types | dict.fromkeys(self._new_amounts(reader), "text")

    def _new_amounts(self, reader: TableReader) -> list[str]:
        """The columns in a currency that the model does not know of. A number would lose it."""
        amounts = (name for name, spelling in reader.spellings.items() if spelling.currency)
        return [name for name in amounts if not self.model.card.spelling(name).currency]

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
