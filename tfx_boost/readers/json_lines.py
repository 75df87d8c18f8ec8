"""JSON Lines. Arrow is given only keys that have been counted, as it takes rows times keys."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from tfx_boost.contract.arrays import batch_rows
from tfx_boost.errors import DataError
from tfx_boost.readers.source import MAX_COLUMNS, MAX_DEPTH, flattened
from tfx_boost.readers.text_source import TextSource

MAX_KEY_LENGTH = 1000

Lines = list[tuple[int, str]]
"""Each with its number."""

_BATCH_CHARACTERS = 16 << 20
_HEAD_LINES = 256
_MOST_CELLS = 1 << 24
_AS_TEXT = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_NOT_SPACE = re.compile(r"\S")


class JsonLinesSource(TextSource):
    has_header = False

    def tables(self) -> Iterator[pa.Table]:
        self._keys: set[str] = set()
        self._keys_in_lists: set[str] = set()
        for batch in self._batches():
            head, rest = batch[:_HEAD_LINES], batch[_HEAD_LINES:]
            self._count_keys(head)
            step = batch_rows(len(self._keys))
            # As a rule the head has all the keys, and Arrow can confirm that far sooner.
            schema = table.schema if rest and (table := self._by_arrow(head)) else None
            while batch and schema and (table := self._by_arrow(batch[:step], schema)):
                yield flattened(table)
                batch = batch[step:]
            if rest:
                self._count_keys(batch)
            step = batch_rows(len(self._keys))
            for start in range(0, len(batch), step):
                some = batch[start : start + step]
                yield flattened(self._by_arrow(some) or self._as_text(some))

    def place(self, row: int) -> str:
        return f"{self.name}, line {self.line(next(islice(self._objects(), row, None))[0])}"

    def _objects(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(self.lines(), 1):
            if line.lstrip().startswith("{"):
                yield number, line
            elif not line.isspace():  # Arrow crashes on a line that is just `null`.
                raise self._not_an_object(number, line)

    def _batches(self) -> Iterator[Lines]:
        batch, size = [], 0
        for numbered in self._objects():
            batch.append(numbered)
            size += len(numbered[1])
            if len(batch) == 1 << 16 or size > _BATCH_CHARACTERS:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _by_arrow(self, lines: Lines, schema: pa.Schema | None = None) -> pa.Table | None:
        """None unless all keys are in `schema`, if given, and each key's values have one type."""
        text = "\n".join(line for _, line in lines).encode()
        # Arrow gives each object in a list a cell for every key that any of them has.
        if self._keys_in_lists and text.count(b"{") * len(self._keys_in_lists) > _MOST_CELLS:
            return None
        try:
            return arrow_json.read_json(
                pa.BufferReader(text),
                arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1),
                arrow_json.ParseOptions(
                    explicit_schema=schema, unexpected_field_behavior="error" if schema else "infer"
                ),
            )
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None

    def _as_text(self, lines: Lines) -> pa.Table:
        """Arrow refuses a key whose values differ in type, such as numbers with an "NA"."""
        rows = [dict(_leaves(row)) for line in lines for row in self._parsed(*line)]
        names = dict.fromkeys(name for row in rows for name in row)
        return pa.table({name: _column([row.get(name) for row in rows]) for name in names})

    def _count_keys(self, lines: Lines) -> None:
        for number, line in lines:
            for row in self._parsed(number, line):
                self._add_keys(row, "", False, number)

    def _add_keys(self, value: dict | list, prefix: str, in_list: bool, number: int) -> None:
        if isinstance(value, list):
            for item in value:
                if isinstance(item, dict | list):
                    self._add_keys(item, prefix, True, number)
            return
        keys = self._keys_in_lists if in_list else self._keys
        for key, inner in value.items():
            if (name := prefix + key) not in keys:
                keys.add(name)
                self._check_new_key(name, number)
            if type(inner) in (dict, list):
                self._add_keys(inner, f"{name}.", in_list, number)

    def _check_new_key(self, name: str, number: int) -> None:
        if len(name) > MAX_KEY_LENGTH:
            problem = f"is longer than the limit of {MAX_KEY_LENGTH:,} characters. Shorten it"
        elif len(self._keys) + len(self._keys_in_lists) > MAX_COLUMNS:
            problem = (
                f"is beyond the limit of {MAX_COLUMNS:,} different keys. Each key is a column, so "
                "write ids and words as values"
            )
        else:
            return
        raise DataError(f"{self.name}, line {self.line(number)}: the key {name[:60]!r} {problem}.")

    def _parsed(self, number: int, line: str) -> Iterator[dict[str, Any]]:
        """The line's object, or two where files were joined without a line end."""
        if line.count("{") + line.count("[") > MAX_DEPTH and _depth(line) > MAX_DEPTH:
            raise DataError(
                f"{self.name}, line {self.line(number)}: the object is nested deeper than the "
                f"limit of {MAX_DEPTH} levels. Flatten it."
            )
        end = 0
        while start := _NOT_SPACE.search(line, end):
            try:
                row, end = _AS_TEXT.raw_decode(line, start.start())
            except json.JSONDecodeError:
                row = None
            if not isinstance(row, dict):
                raise self._not_an_object(number, line)
            yield row

    def _not_an_object(self, number: int, line: str) -> DataError:
        return DataError(
            f"{self.name}, line {self.line(number)}: {line.strip()[:60]!r} is not a JSON object. "
            "JSON Lines has one whole object on each line."
        )


def _column(values: list[Any]) -> pa.Array:
    """Where some rows have lists, a single value is a list of one."""
    if any(isinstance(value, list) for value in values):
        values = [[value] if isinstance(value, str) else value for value in values]
    return pa.array(values)


def _depth(line: str) -> int:
    outside_strings = "".join(line.replace("\\\\", "").replace('\\"', "").split('"')[::2])
    brackets = re.findall(r"[{}\[\]]", outside_strings)
    return max(accumulate(1 if bracket in "{[" else -1 for bracket in brackets), default=0)


def _leaves(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield prefix + key, [str(item) for item in value]
        else:
            yield prefix + key, json.dumps(value) if isinstance(value, bool) else value
