"""Writing and reading Examples artifacts."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.config.section import nearest
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.tables.arrays import flags, read_ahead, whole
from tfx_boost.tables.arrivals import describe_files, span_names
from tfx_boost.tables.column import Column
from tfx_boost.tables.files import list_files
from tfx_boost.tables.hashing import Hashes, value_bits
from tfx_boost.tables.info import SPLITS, Span, TableInfo, lost_columns
from tfx_boost.tables.parts import PartWriter, list_parts, read_plain, split_folder
from tfx_boost.tables.planning import plan_recipe, with_rare_classes
from tfx_boost.tables.recipe import Dealer, RowSet, SplitRecipe
from tfx_boost.tables.staging import Piece, Stage, stage_rows

INFO_FILE = "table.json"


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

    `previous` describes the serving model's data: its types and its recipe are kept. Columns in
    `ignore` are written but take no part in the split.
    """
    evaluation = eval_files or (list_files(data.eval_path) if data.eval_path else [])
    train = [path for path in files or list_files(data.path) if path not in evaluation]
    if not train:
        raise DataError(f"Every file of {data.path} is also in data.eval_path.")
    earlier = previous.files if previous else []
    described = describe_files(train, evaluation, earlier)
    stored = (
        {n: t for n, t in previous.types.items() if n not in previous.empty} if previous else {}
    )

    uri.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=uri) as folder:
        stage = stage_rows(Path(folder), described, data, label, stored)
        _check_stage(stage, data, label, stored)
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
            rows = _tickets_and_classes(recipe, stage, label, _has_classes(sample, label))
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
        stage.notes.append(_dropped(unlabelled, label) + hint)
    keys = {*stage.counters, *split.key, group}
    info = TableInfo(
        types=stage.types,
        empty=stage.empty,
        identifiers=[name for name in stage.types if name in keys and name != label],
        rows=n_rows,
        unlabelled=unlabelled,
        recipe=recipe,
        data=data,
        files=described,
        spans=spans,
        type_changes=stage.type_changes,
        notes=stage.notes,
    )
    (uri / INFO_FILE).write_text(info.model_dump_json(), encoding="utf-8")
    return info


def read_info(uri: Path) -> TableInfo:
    return TableInfo.model_validate_json((columnar(uri) / INFO_FILE).read_bytes())


def read_split(uri: Path, split: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    for path in list_parts(columnar(uri), split).values():
        yield from read_ahead(read_plain(path, columns))


def never_trained_on(uri: Path, earlier: TableInfo) -> NDArray[np.bool_]:
    """For each evaluation row, whether a model made from `earlier` certainly never saw it."""
    info = read_info(uri)
    now, then = ({file.digest for file in i.files if file.is_eval} for i in (info, earlier))
    if now and now <= then:
        return np.ones(info.rows["eval"], bool)
    if not earlier.recipe.fits(info.types):
        return np.zeros(info.rows["eval"], bool)
    return np.concatenate(
        [
            earlier.recipe.kept_from_training(table, info.recipe)
            & _read_alike(table, earlier, info)
            for table in read_split(uri, "eval", earlier.recipe.columns or list(info.types)[:1])
        ]
    )


def keeps_held_out(earlier: TableInfo, info: TableInfo) -> bool:
    """Whether `info` also describes what a model made from `earlier` never saw.

    A model that holds that model's trees is judged by `info` alone in later runs.
    """
    then, now = earlier.recipe, info.recipe
    if now.training_rows is not None:
        # The record of the training rows must cover the earlier ones.
        whole_rows = {file.path: file.known_rows for file in info.files if not file.is_eval}
        digests = {file.digest for file in info.files if not file.is_eval}
        return all(
            file.digest in digests or whole_rows.get(file.path) == file.rows
            for file in earlier.files
            if not (file.is_eval and then.training_rows is not None)
        )
    markers = [
        [set(data.markers(name)) for name in now.columns]
        for data in (earlier.data, info.data)
        if data
    ]
    return markers[:1] == markers[1:] and then.fits(info.types) and now.holds_out_within(then)


def columnar(uri: Path) -> Path:
    """`uri` itself or, for the output of a stock ExampleGen, a converted copy."""
    return Path(uri) if (Path(uri) / INFO_FILE).exists() else Path(_converted(Path(uri)).name)


def labelled(uri: Path, label: str) -> Path:
    """Like `columnar`, but without the rows that have no label, which a stock ExampleGen keeps."""
    examples = columnar(uri)
    copy = None if examples == Path(uri) else _without_unlabelled(Path(uri), label)
    return Path(copy.name) if copy else examples


@cache
def _without_unlabelled(uri: Path, label: str) -> "TemporaryDirectory[str] | None":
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
    info.notes.append(_dropped(info.unlabelled, label))
    (Path(copy.name) / INFO_FILE).write_text(info.model_dump_json(), encoding="utf-8")
    return copy


def _dropped(n_rows: int, label: str) -> str:
    return f"Dropped {n_rows:,} {'row' if n_rows == 1 else 'rows'} with no {label!r}."


@cache
def _converted(uri: Path) -> "TemporaryDirectory[str]":
    train, evaluation = (split_folder(uri, split) for split in SPLITS)
    if not train.is_dir():
        raise DataError(f"The Examples at {uri} have no split named 'train'.")
    data = DataSettings(path=str(train), eval_path=str(evaluation) if evaluation.is_dir() else None)
    copy = TemporaryDirectory()
    write_examples(Path(copy.name), data, SplitSettings(), label=None)
    return copy


def _read_alike(table: pa.Table, earlier: TableInfo, info: TableInfo) -> NDArray[np.bool_]:
    """False for rows whose hash a change of the missing markers may have changed."""
    alike = np.ones(len(table), bool)
    if earlier.data and info.data:
        for name in earlier.recipe.columns:
            then, now = set(earlier.data.markers(name)), set(info.data.markers(name))
            if then != now:
                as_then = Column(name, info.types[name], earlier.data, is_label=False)
                alike &= flags(as_then.without_markers(whole(table[name])).is_valid())
    return alike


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


def _dealt(
    recipe: SplitRecipe, stage: Stage, label: str | None, columns: Sequence[str] | None
) -> Iterator[tuple[Piece, pa.Table, Hashes]]:
    dealers: dict[str, Dealer] = {}
    for piece in stage.pieces:
        table = stage.load(piece, columns)
        dealer = dealers.setdefault(piece.file.path, Dealer(recipe, label, piece.file.serial))
        yield piece, table, dealer.tickets(table)


def _tickets_and_classes(
    recipe: SplitRecipe, stage: Stage, label: str | None, has_classes: bool
) -> Iterator[tuple[Hashes, Hashes]]:
    columns = [*recipe.columns, label] if label else None
    for _, table, tickets in read_ahead(_dealt(recipe, stage, label, columns)):
        yield tickets, value_bits(table[label]) if has_classes else np.zeros_like(tickets)


def _with_training_rows(recipe: SplitRecipe, stage: Stage) -> SplitRecipe:
    pieces = [piece for piece in stage.pieces if not piece.file.is_eval]
    rows = RowSet.empty(sum(piece.rows for piece in pieces))
    for piece in pieces:
        rows.add(recipe.hashes(stage.load(piece, recipe.columns)))
    return recipe.model_copy(update={"training_rows": rows.encode()})


def _write_splits(
    uri: Path, stage: Stage, recipe: SplitRecipe, label: str | None, names: dict[str, str]
) -> tuple[dict[str, int], list[Span]]:
    """Write the rows in order, starting another part wherever a span begins or ends."""

    def split_pieces() -> Iterator[tuple[Piece, pa.Table, pa.Table]]:
        for piece, table, tickets in _dealt(recipe, stage, label, None):
            if recipe.training_rows is None:
                held_out = recipe.held_out(table, tickets)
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
