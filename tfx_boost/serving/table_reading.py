"""Reads a model's inputs from rows in memory.

Setting up the reader takes longer than scoring a small frame. So a column of plain numbers, or of
words whose reading is known from an earlier call, goes round it.
"""

import contextlib
import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from tfx_boost.contract.arrays import conform
from tfx_boost.contract.inputs import InputContract
from tfx_boost.contract.words import numeric_markers
from tfx_boost.readers.in_memory import TableSource, is_frame, require_table
from tfx_boost.readers.reader import TableReader

_MOST_ROWS = 2000
_MOST_WORDS = 1000
"""Of one column. With more, such as ids or free text, most would not come again."""


class RowReader:
    def __init__(self, contract: InputContract) -> None:
        self._contract = contract
        self._marked = {
            name for name in contract.inputs if numeric_markers(contract.settings.markers(name))
        }
        self._labels: tuple | None = None
        """Those of the last frame that the reader has accepted with each input under its name."""
        self._words: dict[str, dict[object, str | None]] = {
            name: {None: None, np.nan: None} for name, it in contract.inputs.items() if it == "text"
        }
        """By column, what the reader has made of each word."""

    def __call__(self, rows: Any, notes: list[str] | None = None) -> pa.Table:
        """Adds to `notes` those of the reader."""
        notes = [] if notes is None else notes
        require_table(rows)
        inputs = self._contract.inputs
        if not len(rows):
            return conform(pa.table({}), inputs)
        if not is_frame(rows) or len(rows) > _MOST_ROWS:
            return self._read(rows, list(inputs), notes)
        labels = rows.columns.tolist(), list(rows.index.names)
        if labels != self._labels:
            table = self._read(rows, list(inputs), notes)
            if inputs.keys() <= set(labels[0]):
                self._labels = labels
            return table

        columns = {name: self._known(name, rows[name].values) for name in inputs}
        if others := [name for name, values in columns.items() if values is None]:
            table = self._read(rows, others, notes)
            for name in others:
                columns[name] = table[name]
                self._learn(name, rows[name], table[name])
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def _read(self, rows: Any, names: list[str], notes: list[str]) -> pa.Table:
        contract = self._contract
        source = TableSource(rows, contract.settings, {it: contract.inputs[it] for it in names})
        reader = TableReader([source], contract, names)
        (table,) = reader
        notes.extend(reader.notes)
        return table

    def _known(self, name: str, values: Any) -> pa.Array | None:
        """The column as the reader would give it, or None if only the reader can tell."""
        kind = self._contract.inputs[name]
        if kind == "text":
            with contextlib.suppress(KeyError, TypeError):  # A new word, or what is no word.
                words = map(self._words[name].__getitem__, np.asarray(values, object).tolist())
                return pa.array(list(words), pa.string())
            return None
        if name in self._marked or not isinstance(values, np.ndarray):
            return None
        if kind == "integer" and values.dtype == np.int64:
            return pa.array(values)
        if kind == "float" and values.dtype in (np.float32, np.float64):
            with np.errstate(over="ignore"):
                return pa.array(values.astype(np.float32), from_pandas=True)
        return None

    def _learn(self, name: str, given: Any, read: pa.ChunkedArray) -> None:
        if (known := self._words.get(name)) and (room := _MOST_WORDS - len(known)) > 0:
            pairs = zip(given.tolist(), read.to_numpy(), strict=True)
            found = {word: it for word, it in pairs if type(word) is str}
            known.update(itertools.islice(found.items(), room))
