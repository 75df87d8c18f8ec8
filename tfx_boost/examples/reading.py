"""Reading Examples artifacts, ours or a stock ExampleGen's."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from pyarrow import feather

from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.contract.arrays import read_ahead
from tfx_boost.errors import DataError
from tfx_boost.examples.info import AS_WRITTEN_FILE, INFO_FILE, SPLITS, TableInfo, dropped_note
from tfx_boost.examples.parts import PartWriter, Place, list_parts, read_plain, split_folder
from tfx_boost.examples.writing import write_examples
from tfx_boost.storage.atomic import read_if_there
from tfx_boost.storage.location import locate


def read_info(uri: Place) -> TableInfo:
    return TableInfo.model_validate_json((columnar(uri) / INFO_FILE).read_bytes())


def read_as_written(uri: Place) -> pa.Table:
    stored = read_if_there(columnar(uri) / AS_WRITTEN_FILE)
    return feather.read_table(pa.BufferReader(stored)) if stored else pa.table({})


def read_split(
    uri: Place,
    split: str,
    columns: Sequence[str] | None = None,
    parts: Collection[int] | None = None,
) -> Iterator[pa.Table]:
    for part, path in list_parts(columnar(uri), split).items():
        if parts is None or part in parts:
            yield from read_ahead(read_plain(path, columns))


def read_all(
    uri: Place, columns: Sequence[str] | None = None, parts: Collection[int] | None = None
) -> Iterator[pa.Table]:
    for split in SPLITS:
        yield from read_split(uri, split, columns, parts)


def columnar(uri: Place) -> Place:
    """`uri` itself or, for the output of a stock ExampleGen, a converted copy."""
    folder = locate(str(uri))
    return folder if (folder / INFO_FILE).exists() else Path(_converted(str(uri)).name)


def labelled(uri: Place, label: str) -> Place:
    """Like `columnar`, but without the rows that have no label, which a stock ExampleGen keeps."""
    examples = columnar(uri)
    copy = None if examples == locate(str(uri)) else _without_unlabelled(uri, label)
    return Path(copy.name) if copy else examples


@cache
def _without_unlabelled(uri: Place, label: str) -> "TemporaryDirectory[str] | None":
    info = read_info(uri)
    if label not in info.types:
        return None
    labels = (table[label] for split in SPLITS for table in read_split(uri, split, [label]))
    info.unlabelled = sum(column.null_count for column in labels)
    if not info.unlabelled:
        return None
    copy = TemporaryDirectory()
    for split in SPLITS:
        writer = PartWriter(Path(copy.name), split)
        for table in read_split(uri, split):
            writer.write(0, table.filter(table[label].is_valid()))
        writer.close()
        if not writer.rows:
            raise DataError(f"The {split} split of {uri} has no value for the label {label!r}.")
        info.rows[split] = writer.rows
    info.notes.append(dropped_note(info.unlabelled, label))
    info.write(Path(copy.name))
    return copy


@cache
def _converted(uri: str) -> "TemporaryDirectory[str]":
    train, evaluation = (split_folder(locate(uri), split) for split in SPLITS)
    if not train.is_dir():
        raise DataError(f"The Examples at {uri} have no split named 'train'.")
    data = DataSettings(path=str(train), eval_path=str(evaluation) if evaluation.is_dir() else None)
    copy = TemporaryDirectory()
    write_examples(Path(copy.name), data, SplitSettings(), label=None)
    return copy
