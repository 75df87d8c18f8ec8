"""Users' files to an Examples artifact."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
from pyarrow import feather

from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.config.retraining import RetrainingSettings
from tfx_boost.config.section import nearest
from tfx_boost.contract.inputs import InputContract
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.examples.arrivals import describe_files, span_names, with_new_rows_last
from tfx_boost.examples.digests import digest_shard
from tfx_boost.examples.fetching import Fetched, fetched
from tfx_boost.examples.info import (
    AS_WRITTEN_FILE,
    ROW_HASHES,
    FileInfo,
    TableInfo,
    dropped_note,
)
from tfx_boost.examples.parts import parts_root
from tfx_boost.examples.sides import write_sides
from tfx_boost.examples.spans import select_files
from tfx_boost.examples.splitting import plan_split, take_fingerprints
from tfx_boost.examples.staging import Stage, stage_rows
from tfx_boost.examples.typed_table import read_files
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.dividing import divide
from tfx_boost.readers.snapshot import Snapshot
from tfx_boost.sharding.workers import Workers
from tfx_boost.storage.run_folder import temporary_folder


def write_examples(
    uri: Path,
    data: DataSettings,
    split: SplitSettings,
    *,
    label: str | None,
    group: str | None = None,
    previous: TableInfo | None = None,
    ignore: Collection[str] = (),
    rows: Fetched | None = None,
    previous_hashes: Path | None = None,
    beam_args: Sequence[str] = (),
) -> TableInfo:
    """Read the rows, by default those that `data` names, and write them split as Parquet.

    `previous` describes the serving model's data: its types, spellings and recipe are kept.
    `previous_hashes` is that run's folder `ROW_HASHES`.
    Columns in `ignore` are written but take no part in the split.
    With `beam_args` that runner's workers do the work, and the result is the same.
    """
    earlier = previous.files if previous else []
    stored = previous.contract if previous else InputContract()
    uri.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        workers = workers_for(uri, beam_args)
        if rows is None:
            selection = select_files(data, RetrainingSettings(settle_seconds=0))
            rows = stack.enter_context(fetched(selection, data, uri, workers=workers))
        files, described = rows.files + rows.eval_files, None
        if rows.hashed:  # The order in which a snapshot is read depends on what was known of it.
            in_stores = divide([it for it in files if it.stored_size is not None], data)
            digests = [part for parts in workers.map(digest_shard, in_stores) for part in parts]
            described = describe_files(rows, data, earlier, digests)
            files = _in_order(rows, described, earlier, previous_hashes, uri / ROW_HASHES)
        table = read_files(
            files, data, label, stored, stack.enter_context(workers.scratch()), workers
        )
        described = described or describe_files(rows, data, earlier, table.digests)
        names = span_names(described, earlier)
        rewritten = {it.path for it in earlier} & {it.path for it in described if not it.known_rows}
        kinds = {path: (name, path in rewritten) for path, name in names.items()}
        stage = stage_rows(table, described, label, kinds, workers)
        _check_stage(stage, data, label, stored.inputs)
        plan = plan_split(stage, described, data, split, label, group, ignore, previous)
        # A file can be moved only within its own disk.
        beside = stack.enter_context(temporary_folder(root := parts_root(uri)))
        recipe, n_rows, spans = write_sides(root, beside, stage, plan, names, rewritten)

    if not all(n_rows.values()):
        raise DataError(
            f"{data.origin} has too few different rows, or values of split.key, to split: "
            f"{n_rows['train']} rows for training and {n_rows['eval']} for evaluation."
        )
    unlabelled = sum(piece.unlabelled for piece in stage.pieces)
    if label and unlabelled:
        is_text = stage.types[label] == "text"
        hint = " If a marker such as NA is a class, add it to data.not_missing." if is_text else ""
        stage.notes.append(dropped_note(unlabelled, label) + hint)
    keys = {*stage.counters, *recipe.identifiers, group}
    info = TableInfo(
        types=stage.types,
        empty=stage.empty,
        identifiers=[name for name in stage.types if name in keys and name != label],
        rows=n_rows,
        unlabelled=unlabelled,
        recipe=recipe,
        fingerprints=take_fingerprints(stage, described, recipe, label),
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


def workers_for(uri: Path, beam_args: Sequence[str]) -> Workers:
    """Beam's workers share the place where the parts go. One process has its own disk."""
    return Workers(beam_args, str(parts_root(uri) if beam_args else uri))


def _check_stage(
    stage: Stage, data: DataSettings, label: str | None, stored: Collection[str]
) -> None:
    by_column = data.missing if isinstance(data.missing, dict) else {}
    named = {
        "types": [*data.types],
        "units": [*data.units],
        "missing": [*by_column],
        "first_year": [*data.first_year],
    }
    for setting, names in named.items():
        for name in names:
            if name not in stage.types and name not in stored:
                raise ConfigError(
                    f"data.{setting} names the column {name!r}, which the data does not have. "
                    f"{nearest(name, list(stage.types))}"
                )
    if list(stage.types) == [label]:
        raise DataError(f"{data.origin} has no column beside the label. Check data.separator.")
    for is_eval, path in enumerate(filter(None, [data.origin, data.eval_path])):
        if not any(piece.rows for piece in stage.pieces if piece.file.is_eval == is_eval):
            raise DataError(f"{path} has no row with a value for the label {label!r}.")


def _in_order(
    rows: Fetched,
    described: list[FileInfo],
    earlier: list[FileInfo],
    earlier_hashes: Path | None,
    hashes: Path,
) -> list[DataFile]:
    return [
        with_new_rows_last(file, rows.hashed[file.name], about, earlier, earlier_hashes, hashes)
        if isinstance(file, Snapshot)
        else file
        for file, about in zip(rows.files + rows.eval_files, described, strict=True)
    ]
