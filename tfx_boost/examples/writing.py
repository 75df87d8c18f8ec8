"""Users' files to an Examples artifact."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import feather

from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.config.section import nearest
from tfx_boost.contract.arrays import read_ahead
from tfx_boost.contract.inputs import InputContract
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.examples.arrivals import describe_files, span_names
from tfx_boost.examples.hashing import Hashes, value_bits
from tfx_boost.examples.info import (
    AS_WRITTEN_FILE,
    SPLITS,
    Span,
    TableInfo,
    dropped_note,
    lost_columns,
)
from tfx_boost.examples.parts import PartWriter
from tfx_boost.examples.planning import plan_recipe, with_rare_classes
from tfx_boost.examples.split import BloomFilter, SplitHasher, SplitRecipe
from tfx_boost.examples.staging import Piece, Stage, stage_rows
from tfx_boost.storage.files import list_files


def write_examples(
    uri: Path,
    data: DataSettings,
    split: SplitSettings,
    *,
    label: str | None,
    group: str | None = None,
    previous: TableInfo | None = None,
    ignore: Collection[str] = (),
    files: Sequence[Path] | None = None,
    eval_files: Sequence[Path] | None = None,
) -> TableInfo:
    """Read the files, by default those that `data` names, and write them split as Parquet.

    `previous` describes the serving model's data: its types, spellings and recipe are kept.
    Columns in `ignore` are written but take no part in the split.
    """
    evaluation = eval_files or (list_files(data.eval_path) if data.eval_path else [])
    train = [path for path in files or list_files(data.path) if path not in evaluation]
    if not train:
        raise DataError(f"Every file of {data.path} is also in data.eval_path.")
    earlier = previous.files if previous else []
    described = describe_files(train, evaluation, earlier)
    stored = previous.contract if previous else InputContract()

    uri.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=uri) as folder:
        stage = stage_rows(Path(folder), described, data, label, stored)
        _check_stage(stage, data, label, stored.inputs)
        sample = stage.sample()
        recipe, is_pinned = plan_recipe(
            sample,
            stage.types,
            split,
            label=label,
            group=group,
            ignore=ignore,
            counters=stage.counters,
            lost=lost_columns(described),
            pinned=previous.recipe if previous else None,
        )
        if evaluation:
            recipe = _with_training_rows(recipe, stage)
        elif recipe.method != "time":
            rows = _hashes_and_classes(recipe, stage, label, _has_classes(sample, label))
            recipe = with_rare_classes(recipe, rows, is_pinned)
        n_rows, spans = _write_splits(uri, stage, recipe, label, span_names(described, earlier))

    if not all(n_rows.values()):
        raise DataError(
            f"{data.path} has too few different rows, or values of split.key, to split: "
            f"{n_rows['train']} rows for training and {n_rows['eval']} for evaluation."
        )
    unlabelled = sum(piece.unlabelled for piece in stage.pieces)
    if label and unlabelled:
        is_text = stage.types[label] == "text"
        hint = " If a marker such as NA is a class, add it to data.not_missing." if is_text else ""
        stage.notes.append(dropped_note(unlabelled, label) + hint)
    keys = {*stage.counters, *split.key, group}
    info = TableInfo(
        types=stage.types,
        empty=stage.empty,
        identifiers=[name for name in stage.types if name in keys and name != label],
        rows=n_rows,
        unlabelled=unlabelled,
        recipe=recipe,
        data=data,
        spellings=stage.spellings,
        files=described,
        spans=spans,
        type_changes=stage.type_changes,
        notes=stage.notes,
    )
    info.write(uri)
    feather.write_feather(pa.table(stage.as_written), uri / AS_WRITTEN_FILE, "uncompressed")
    return info


def _check_stage(
    stage: Stage, data: DataSettings, label: str | None, stored: Collection[str]
) -> None:
    by_column = data.missing if isinstance(data.missing, dict) else {}
    named = {"types": [*data.types], "units": [*data.units], "missing": [*by_column]}
    for setting, names in named.items():
        for name in names:
            if name not in stage.types and name not in stored:
                raise ConfigError(
                    f"data.{setting} names the column {name!r}, which the data does not have. "
                    f"{nearest(name, list(stage.types))}"
                )
    if list(stage.types) == [label]:
        raise DataError(f"{data.path} has no column beside the label. Check data.separator.")
    for is_eval, path in enumerate(filter(None, [data.path, data.eval_path])):
        if not any(piece.rows for piece in stage.pieces if piece.file.is_eval == is_eval):
            raise DataError(f"{path} has no row with a value for the label {label!r}.")


def _has_classes(sample: pa.Table, label: str | None) -> bool:
    if label is None:
        return False
    n_values = len(sample[label].unique())
    return pa.types.is_string(sample[label].type) or n_values <= min(100, len(sample) / 2)


def _hashed(
    recipe: SplitRecipe, stage: Stage, label: str | None, columns: Sequence[str] | None
) -> Iterator[tuple[Piece, pa.Table, Hashes]]:
    hashers: dict[str, SplitHasher] = {}
    for piece in stage.pieces:
        table = stage.load(piece, columns)
        hasher = hashers.setdefault(piece.file.path, SplitHasher(recipe, label, piece.file.serial))
        yield piece, table, hasher.hashes(table)


def _hashes_and_classes(
    recipe: SplitRecipe, stage: Stage, label: str | None, has_classes: bool
) -> Iterator[tuple[Hashes, Hashes]]:
    columns = [*recipe.columns, label] if label else None
    for _, table, hashes in read_ahead(_hashed(recipe, stage, label, columns)):
        yield hashes, value_bits(table[label]) if has_classes else np.zeros_like(hashes)


def _with_training_rows(recipe: SplitRecipe, stage: Stage) -> SplitRecipe:
    pieces = [piece for piece in stage.pieces if not piece.file.is_eval]
    rows = BloomFilter.empty(sum(piece.rows for piece in pieces))
    for piece in pieces:
        rows.add(recipe.hashes(stage.load(piece, recipe.columns)))
    return recipe.model_copy(update={"training_rows": rows.encode()})


def _write_splits(
    uri: Path, stage: Stage, recipe: SplitRecipe, label: str | None, names: dict[str, str]
) -> tuple[dict[str, int], list[Span]]:
    """Write the rows in order, starting another part wherever a span begins or ends."""

    def split_pieces() -> Iterator[tuple[Piece, pa.Table, pa.Table]]:
        for piece, table, hashes in _hashed(recipe, stage, label, None):
            if recipe.training_rows is None:
                held_out = recipe.held_out(table, hashes)
            else:
                held_out = np.full(len(table), piece.file.is_eval)
            yield piece, table.filter(pa.array(~held_out)), table.filter(pa.array(held_out))

    writers = {split: PartWriter(uri, split) for split in SPLITS}
    spans: dict[str, Span] = {}
    part, last_name = 0, None
    for piece, *tables in read_ahead(split_pieces()):
        name = names.get(piece.file.path) if piece.is_new else None
        part, last_name = part + (name != last_name), name
        if name:
            span = spans.setdefault(name, Span(name=name))
            span.parts = sorted({*span.parts, part})
            span.rows += piece.rows
            span.unlabelled += piece.unlabelled
        for writer, table in zip(writers.values(), tables, strict=True):
            writer.write(part, table)
    for writer in writers.values():
        writer.close()
    return {split: writer.rows for split, writer in writers.items()}, list(spans.values())
