"""Users' files to an Examples artifact."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import feather

from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.config.retraining import RetrainingSettings
from tfx_boost.config.section import nearest
from tfx_boost.contract.arrays import read_ahead
from tfx_boost.contract.inputs import InputContract
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.examples.arrivals import describe_files, span_names, with_new_rows_last
from tfx_boost.examples.fetching import Fetched, fetched
from tfx_boost.examples.info import (
    AS_WRITTEN_FILE,
    ROW_HASHES,
    SPLITS,
    Span,
    TableInfo,
    dropped_note,
)
from tfx_boost.examples.parts import PartWriter
from tfx_boost.examples.spans import select_files
from tfx_boost.examples.split import SplitRecipe
from tfx_boost.examples.splitting import hashed_pieces, plan_split
from tfx_boost.examples.staging import Stage, stage_rows
from tfx_boost.readers.snapshot import Snapshot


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
) -> TableInfo:
    """Read the rows, by default those that `data` names, and write them split as Parquet.

    `previous` describes the serving model's data: its types, spellings and recipe are kept.
    `previous_hashes` is that run's folder `ROW_HASHES`.
    Columns in `ignore` are written but take no part in the split.
    """
    earlier = previous.files if previous else []
    stored = previous.contract if previous else InputContract()
    uri.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if rows is None:
            selection = select_files(data, RetrainingSettings(settle_seconds=0))
            rows = stack.enter_context(fetched(selection, data, uri))
        described, files = describe_files(rows, earlier), []
        for file, about in zip(rows.files + rows.eval_files, described, strict=True):
            if isinstance(file, Snapshot):
                hashed, out = rows.hashed[file.name], uri / ROW_HASHES
                file = with_new_rows_last(file, hashed, about, earlier, previous_hashes, out)
            files.append((file, about))
        # NFS keeps a file that is still mapped into memory.
        folder = stack.enter_context(TemporaryDirectory(dir=uri, ignore_cleanup_errors=True))
        names = span_names(described, earlier)
        rewritten = {it.path for it in earlier} & {it.path for it in described if not it.known_rows}
        kinds = {path: (name, path in rewritten) for path, name in names.items()}
        stage = stage_rows(Path(folder), files, data, label, stored, kinds)
        _check_stage(stage, data, label, stored.inputs)
        recipe, fingerprints = plan_split(
            stage, described, data, split, label, group, ignore, previous
        )
        n_rows, spans = _write_splits(uri, stage, recipe, label, names, rewritten, previous)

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
        fingerprints=fingerprints,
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


def _write_splits(
    uri: Path,
    stage: Stage,
    recipe: SplitRecipe,
    label: str | None,
    names: dict[str, str],
    rewritten: Collection[str],
    previous: TableInfo | None,
) -> tuple[dict[str, int], list[Span]]:
    """Write the rows in order, starting another part wherever a span begins or ends."""
    is_dated = previous is not None and previous.recipe.types == recipe.types
    latest = previous.recipe.latest if previous and is_dated else None

    wholes: dict[str, str] = {}  # Updated rows are also part of the span of all known rows.

    def split_pieces() -> Iterator[tuple[str | None, int, list[pa.Table]]]:
        for piece, table, hashes in hashed_pieces(recipe, stage, label, None):
            if recipe.training_rows is None:
                held_out = recipe.held_out(table, hashes)
            else:
                held_out = np.full(len(table), piece.file.is_eval)
            name = names.get(piece.file.path) if piece.is_new else None
            if piece.file.is_revised and not piece.is_new:
                name = Path(piece.file.path).name
                if piece.is_updated:
                    wholes[f"the updated rows of {name}"] = name
                    name = f"the updated rows of {name}"
            by_span = {name: np.ones(len(table), bool)}
            if name and piece.file.path in rewritten and len(table) and latest is not None:
                # Its many known rows would hide a fault in the later ones.
                is_later = recipe.moments(table) > latest
                by_span = {name: ~is_later, f"the new rows of {name}": is_later}
            for name, rows in by_span.items():
                if rows.any() or len(by_span) == 1:
                    share = rows.mean() if len(rows) else 1
                    sides = [table.filter(pa.array(rows & it)) for it in (~held_out, held_out)]
                    yield name, round(share * piece.unlabelled), sides

    writers = {split: PartWriter(uri, split) for split in SPLITS}
    spans: dict[str, Span] = {}
    part, last_name = 0, None
    for name, unlabelled, tables in read_ahead(split_pieces()):
        part, last_name = part + (name != last_name), name
        for it in filter(None, [name, wholes.get(name or "")]):
            span = spans.setdefault(it, Span(name=it, is_fair=it not in wholes))
            span.parts = sorted({*span.parts, part})
            span.rows += sum(map(len, tables))
            span.unlabelled += unlabelled
        for writer, table in zip(writers.values(), tables, strict=True):
            writer.write(part, table)
    for writer in writers.values():
        writer.close()
    newest_last = sorted(spans.values(), key=lambda span: span.is_fair)
    return {split: writer.rows for split, writer in writers.items()}, newest_last
