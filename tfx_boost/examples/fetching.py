"""The rows that a run has selected, on this disk."""

import contextlib
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tfx_boost.config.data import DataSettings
from tfx_boost.config.section import is_remote
from tfx_boost.errors import DataError
from tfx_boost.examples.row_identity import HashedRows, hash_rows
from tfx_boost.examples.snapshots import copy_delta
from tfx_boost.examples.spans import Selection, digest_anywhere, stored_size
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.delta_files import divide_delta
from tfx_boost.readers.fetching import fetch_table
from tfx_boost.readers.snapshot import Snapshot
from tfx_boost.sharding.workers import Workers
from tfx_boost.storage.run_folder import TEMPORARY


@dataclass(frozen=True)
class Fetched:
    """A selection's rows on this disk."""

    files: list[DataFile]
    eval_files: list[DataFile] = field(default_factory=list)
    hashed: dict[str, HashedRows] = field(default_factory=dict)
    """By name, the rows of each snapshot."""

    @property
    def digests(self) -> dict[str, str]:
        return {name: rows.digest for name, rows in self.hashed.items()}


@contextlib.contextmanager
def fetched(
    selection: Selection,
    data: DataSettings,
    inside: Path | None = None,
    n_batches: int | None = None,
    *,
    workers: Workers | None = None,
) -> Iterator[Fetched]:
    """No file may change until the block ends.

    Copies go in a temporary folder `inside` another. `n_batches` limits a query or a Delta table.
    With `workers`, files stay in their object store, for each shard to fetch its share, and those
    copy a large Delta table.
    """

    def fetch(names: Collection[str], pattern: str) -> list[DataFile]:
        if not names:
            return []
        delta, notes = selection.version_and_window(pattern), list[str]()
        if workers and delta and (shards := divide_delta(pattern, *delta, notes)):
            shared = stack.enter_context(workers.scratch())
            snapshot, hashed[pattern] = copy_delta(shards, notes, scratch, shared, workers)
            return [snapshot]
        size_of = (lambda it: stored_size(digests[it])) if workers and is_remote(pattern) else None
        return fetch_table(
            data, pattern, names, scratch, delta=delta, n_batches=n_batches, size_of=size_of
        )

    digests, hashed = selection.files | selection.eval_files, dict[str, HashedRows]()
    with contextlib.ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(
            prefix=TEMPORARY, dir=inside, ignore_cleanup_errors=True
        )
        scratch = Path(stack.enter_context(folder))
        files = fetch(selection.files, data.origin)
        eval_files = fetch(selection.eval_files, data.eval_path) if data.eval_path else []
        for file in files + eval_files:
            if isinstance(file, Snapshot) and file.name not in hashed:
                hashed[file.name] = hash_rows(file)
        yield Fetched(files, eval_files, hashed)
    for path, digest in digests.items():
        if path not in hashed and digest_anywhere(path, data) != digest:
            raise DataError(f"{path} changed while it was being read. Run again when it is whole.")
