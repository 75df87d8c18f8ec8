"""Which rows are new since the serving model's run, and which of them arrived together."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from tfx_boost.config.data import ORIGIN, ColumnType, DataSettings
from tfx_boost.examples.digests import Content, Part
from tfx_boost.examples.fetching import Fetched
from tfx_boost.examples.info import FileInfo, TableInfo
from tfx_boost.examples.row_identity import Comparison, HashedRows, compare_hashes
from tfx_boost.readers.snapshot import Snapshot
from tfx_boost.storage.partitions import partition_of, time_keys

MAX_SPANS = 24


def describe_files(
    rows: Fetched, data: DataSettings, earlier: Sequence[FileInfo], digests: Iterable[Part] = ()
) -> list[FileInfo]:
    """Each file with what the earlier run knew of it: all rows, its first rows, or none.

    `digests` are of the files that lie in an object store.
    """
    parts: dict[str, list[Part]] = {}
    for part in digests:
        parts.setdefault(part.name, []).append(part)
    by_digest = {file.digest: file for file in earlier}
    by_path = {file.path: file for file in earlier}
    files, taken, unnumbered = [], set(), []
    for index, found in enumerate([*rows.files, *rows.eval_files]):
        own_parts = parts.get(found.name, [])
        content = None if found.name in rows.hashed else Content(found, own_parts, data)
        size, digest = (content.size, content.digest) if content else (0, rows.digests[found.name])
        file = FileInfo(path=found.name, size=size, digest=digest, is_eval=index >= len(rows.files))
        before = by_digest.get(digest) or by_path.get(file.path)
        # A longer export of the same rows may have come under another name.
        start = before or (earlier[0] if len(earlier) == 1 else None)
        if start and (digest == start.digest or (content and content.starts_with(start))):
            file.known_rows = start.rows
        if before and before.serial not in taken:
            file.serial = before.serial
            taken.add(before.serial)
        else:
            unnumbered.append(file)
        files.append(file)
    # A file that replaces another inherits its number.
    free = (serial for serial in count() if serial not in taken)
    for file, serial in zip(unnumbered, free, strict=False):
        file.serial = serial
    return files


def with_new_rows_last(
    snapshot: Snapshot,
    rows: HashedRows,
    file: FileInfo,
    earlier: Sequence[FileInfo],
    earlier_hashes: Path | None,
    hashes: Path,
) -> Snapshot:
    """The snapshot as its unchanged rows, then its updated ones, and then its new ones.

    Completes `file`, and writes this run's `hashes`.
    """
    before = next((it for it in earlier if it.serial == file.serial), None)
    hashes.mkdir(exist_ok=True)

    def compare(path: Path) -> Comparison:
        name = f"{file.serial}.{path.name}"
        known = earlier_hashes / name if before and earlier_hashes else None
        return compare_hashes(path, known, hashes / name)

    by_values, by_id = compare(rows.values), compare(rows.ids)
    file.is_snapshot, file.copies = True, by_values.n_repeats
    file.id_column = None if by_id.n_repeats else rows.id_column
    if before is None or file.digest == before.digest:
        return snapshot
    n_same, file.is_revised = by_values.n_known, by_values.n_known < before.rows
    if file.id_column and file.id_column == before.id_column and by_id.n_known:
        file.known_rows, file.updated_rows = by_id.n_known, by_id.n_known - n_same
        return replace(snapshot, marks=[str(by_values.new_rows), str(by_id.new_rows)])
    # Without an id, an updated row looks new. Such rows are no fair sample: they may all be
    # customers who left. So where many may be among the new ones, the table is checked whole.
    if not n_same or before.rows - n_same > 0.1 * (rows.n_rows - n_same):
        return snapshot
    file.known_rows = n_same
    return replace(snapshot, marks=[str(by_values.new_rows)])


def changed_files(
    earlier: TableInfo,
    files: Sequence[FileInfo],
    types: dict[str, ColumnType],
    data: DataSettings | None,
) -> set[int]:
    """The serials of the earlier files whose rows may have other values now, or be gone."""
    settings = [it and it.model_dump(exclude=ORIGIN) for it in (earlier.data, data)]
    if settings[0] != settings[1] or not earlier.recipe.fits(types):
        return {file.serial for file in earlier.files}
    files = [file for file in files if not file.is_revised]
    digests, known = {file.digest for file in files}, {file.known_rows for file in files}
    return {
        file.serial
        for file in earlier.files
        if file.digest not in digests
        and not any(now.path == file.path and now.known_rows for now in files)
        and not (len(earlier.files) == 1 and file.rows in known)
    }


def span_names(files: Sequence[FileInfo], earlier: Sequence[FileInfo]) -> dict[str, str]:
    """By path, the span of a file's new rows.

    A span is a new folder or else a new file. Files written anew at known paths form one span,
    since each may hold only one region or class. So do new partitions, or those of one time.
    """
    if not earlier:
        return {}
    known_paths = {file.path for file in earlier}
    known_folders = {Path(path).parent.name for path in known_paths}
    known_digests = {file.digest for file in earlier}
    new = [file for file in files if file.digest not in known_digests]
    rewritten = {file.path for file in new if file.path in known_paths and not file.known_rows}
    partitions = {file.path: partition_of(file.path) for file in files}
    is_partitioned = len({tuple(it.items()) for it in partitions.values()}) > 1
    times = time_keys(list(partitions.values())) if is_partitioned else []
    names = {}
    for file in new:
        path = Path(file.path)
        if is_partitioned:
            folders = "".join(f"{key}={partitions[file.path][key]}/" for key in times)
            names[file.path] = folders or "the new files"
        elif file.known_rows:
            names[file.path] = f"the new rows of {path.name}"
        elif file.path in rewritten and len(rewritten) > 1:
            names[file.path] = "the changed files"
        elif path.parent.name not in known_folders and len(new) > 1:
            names[file.path] = f"{path.parent.name}/"
        else:
            names[file.path] = path.name

    distinct = list(dict.fromkeys(names.values()))
    size = -(-len(distinct) // MAX_SPANS)
    if size > 1:
        runs = [distinct[start : start + size] for start in range(0, len(distinct), size)]
        merged = {name: f"{run[0]} to {run[-1]}" for run in runs for name in run}
        names = {path: merged[name] for path, name in names.items()}
    return names
