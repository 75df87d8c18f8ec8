"""The rows that a run has selected, on this disk."""

import contextlib
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tfx_boost.config.data import DataSettings
from tfx_boost.config.database import QUERY
from tfx_boost.config.section import is_remote
from tfx_boost.errors import DataError
from tfx_boost.examples.row_identity import HashedRows, hash_rows
from tfx_boost.examples.spans import Selection, digest_anywhere, stored_size
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.fetching import fetch_delta, fetch_files, fetch_query, stored_file
from tfx_boost.readers.snapshot import Snapshot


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
    downloads: bool = True,
) -> Iterator[Fetched]:
    """No file may change until the block ends.

    Copies go in a temporary folder `inside` another. `n_batches` limits a query or a Delta table.
    Unless it `downloads`, files stay in their object store, for each shard to fetch its share.
    """

    def fetch(names: Collection[str], pattern: str) -> list[DataFile]:
        if QUERY in names:
            return [fetch_query(data, scratch, n_batches)]
        if names and (table := selection.delta.get(pattern)):
            return [fetch_delta(pattern, scratch, table.version, table.window, n_batches)]
        if is_remote(pattern) and not downloads:
            return [stored_file(name, pattern, stored_size(digests[name])) for name in names]
        return fetch_files(names, pattern, scratch)

    digests = selection.files | selection.eval_files

    with tempfile.TemporaryDirectory(dir=inside, ignore_cleanup_errors=True) as folder:
        scratch = Path(folder)
        files = fetch(selection.files, data.origin)
        eval_files = fetch(selection.eval_files, data.eval_path) if data.eval_path else []
        hashed = {it.name: hash_rows(it) for it in files + eval_files if isinstance(it, Snapshot)}
        yield Fetched(files, eval_files, hashed)
    for path, digest in digests.items():
        if path not in hashed and digest_anywhere(path) != digest:
            raise DataError(f"{path} changed while it was being read. Run again when it is whole.")
