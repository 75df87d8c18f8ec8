"""The log of runs and of people's decisions, kept in step with the serving folder.

An entry is a numbered folder. Its `pending.json` is written first and lists its files. Then come
the files, the version in the serving folder, and `record.json`. A pending entry counts if its
version is complete, so a process may be killed at any point: the push then either happened, with
its entry, or did not. Only files that an entry lists are removed, as both folders may be shared.

In an object store, a server may have seen part of a version, and a former holder of the lock may
still have a write under way. So there an entry that did not happen keeps its numbers for good.
"""

import contextlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from upath import UPath

from tfx_boost.config.project import Project
from tfx_boost.config.section import is_remote
from tfx_boost.errors import ModelError
from tfx_boost.registry.entry_files import MODEL, EntryFiles, inferred_digests
from tfx_boost.registry.file_checks import has_part_of_a_model
from tfx_boost.registry.record import FORMAT_VERSION, Record, RegistryState
from tfx_boost.registry.serving_folder import ServingFolder
from tfx_boost.serving.digests import sha256
from tfx_boost.serving.layout import CARD_FILE, GRAPH_FILE
from tfx_boost.storage.atomic import (
    copy_folder,
    files_below,
    numbered_folders,
    read_if_there,
    remove_files,
    write_whole,
)
from tfx_boost.storage.location import locate
from tfx_boost.storage.lock import LeaseLostError, locked

SCHEMA = "schema"
STATISTICS = "statistics"
ROW_HASHES = "rows"
TUNING = "tuning"
REPORT = "report.html"
EVALUATION = "evaluation.json"
EXPLANATIONS = "explanations"
VALIDATION = "validation.json"

_PARTS = (MODEL, SCHEMA, STATISTICS, TUNING, REPORT, EVALUATION, EXPLANATIONS, VALIDATION)
_RECORD = "record.json"
_PENDING = "pending.json"
_ABANDONED = "abandoned.json"
_WITHDRAWN = "withdrawn"


@dataclass(frozen=True)
class Damaged:
    """An entry whose record cannot be read. It is passed over, and never removed."""

    number: int
    record: UPath
    holds_model: bool

    @property
    def message(self) -> str:
        return (
            f"{self.record} is damaged or missing, so that entry is passed over. Put the file back "
            "from a backup if you need the entry."
        )


class Registry:
    """Reading needs no lock. Call `next_entry`, `add`, `forget` and `prune` within `changing()`."""

    def __init__(self, location: str, serving: str) -> None:
        self.path = locate(location)
        self.serving = ServingFolder(serving)

    def folder(self, number: int) -> UPath:
        return self.path / "runs" / str(number)

    def files(self, record: Record) -> EntryFiles:
        folder = self.folder(record.number)
        served = None if record.version is None else self.serving[record.version]
        digests = record.digests or inferred_digests(folder, served, _PARTS)
        return EntryFiles(folder, served, digests)

    def has_model(self, record: Record) -> bool:
        return has_part_of_a_model(self.folder(record.number) / MODEL)

    def entries(self) -> Iterator[Record | Damaged]:
        """Newest first."""
        return filter(None, map(self._read, reversed(self._numbers())))

    def newest_first(self) -> Iterator[Record]:
        return (entry for entry in self.entries() if isinstance(entry, Record))

    def state(self, entries: Iterable[Record | Damaged] | None = None) -> RegistryState:
        """A caller that has read the `entries` may give them."""
        version = self.serving.newest()
        latest = last_push = None
        decided = None  # The newest push, promotion or rollback. What came before it is void.
        acceptances, staged, damaged, withdrawn = [], [], [], []
        for entry in self.entries() if entries is None else entries:
            if isinstance(entry, Damaged):
                if last_push is None:
                    damaged.append(entry)
                continue
            # These neither end an acceptance nor hide what stopped a run.
            is_aside = entry.status in ("error", "restored") and not entry.holds_pushes
            if not is_aside:
                latest = latest or entry
            if entry.status == "accepted" and decided is None:
                acceptances.append(entry)
            if entry.status == "staged" and decided is None:
                staged.append(entry)
            if entry.version is None:
                continue
            if not is_aside:
                decided = decided or entry
            if last_push is None:
                # While any of its files is left, a version is damaged, not withdrawn.
                if entry.version > (version or 0) and self.files(entry).is_partly_served():
                    version = entry.version
                is_gone = entry.version > version if version else self._is_marked(entry.number)
                if is_gone:
                    withdrawn.append(entry.number)
                else:
                    last_push = entry
            if last_push and decided:
                break
        served = self.serving.fingerprint() if staged else None
        return RegistryState(
            version=version,
            serving=last_push if last_push and last_push.version == version else None,
            last_push=last_push,
            withdrawn=withdrawn,
            latest=latest,
            is_held=decided is not None and decided.holds_pushes and not acceptances,
            acceptances=acceptances,
            staged=[it for it in staged if it.compared_with == served and self.has_model(it)],
            damaged=[entry.message for entry in damaged],
            has_damaged_push=any(entry.holds_model for entry in damaged),
        )

    def mark_withdrawals(self, state: RegistryState) -> None:
        """The serving folder alone tells of them, and it may be lost. This needs no lock."""
        for number in state.withdrawn:
            if not self._is_marked(number):
                write_whole(self.folder(number) / _WITHDRAWN, b"")
        if state.serving and self._is_marked(state.serving.number):  # It was put back.
            remove_files(self.folder(state.serving.number), [_WITHDRAWN])

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """Take the lock, and settle whatever a killed process left."""
        with locked(self.path):
            self._settle()
            yield

    def settle_if_needed(self) -> None:
        """Takes the lock only if a change is unfinished. Do not call it within `changing()`."""
        if any((self.folder(number) / _PENDING).exists() for number in self._numbers()[-1:]):
            with self.changing():
                pass

    def next_entry(self) -> tuple[int, int]:
        """The number of the next entry, and the version that it would push."""
        numbers = self._numbers()
        last = 0
        for number in reversed(numbers):
            entry = self._read(number) or self._load(number, _ABANDONED)
            if isinstance(entry, Damaged) and entry.holds_model:
                last += 1  # It may have been a push.
            elif isinstance(entry, Record) and entry.version:
                last += entry.version
                break
        return max(numbers, default=0) + 1, max(self.serving.next_version(), last + 1)

    def add(self, record: Record, files: Path | None = None) -> None:
        """Store an entry and, if it names a version, serve the model among its `files`."""
        if files is not None:
            digests = {name: sha256((files / name).read_bytes()) for name in files_below(files)}
            record = record.model_copy(update={"digests": digests})
        folder, content = self.folder(record.number), record.model_dump_json(indent=1).encode()
        try:
            if files is not None:
                write_whole(folder / _PENDING, content)
                copy_folder(files, folder)
                if record.version is not None:
                    self.serving.publish(files / MODEL, record.version)
            write_whole(folder / _RECORD, content)
            remove_files(folder, [_PENDING])
        except Exception:  # Not all of a store's errors are an `OSError`.
            # On a full disk this frees what the attempt took.
            with contextlib.suppress(Exception):
                self._settle()
            # After a lost lease, the entry of that number may be another's.
            stored = self._read(record.number)
            if not isinstance(stored, Record) or stored.time != record.time:
                raise

    def forget(self, record: Record) -> None:
        """Remove an entry that has no files."""
        remove_files(self.folder(record.number), [_RECORD])

    def prune(self, keep: int) -> None:
        """Delete the files, but not the records, of all but the newest entries of each kind."""
        # The push before it stands, and the next one prunes.
        with contextlib.suppress(LeaseLostError):
            self._prune(keep)

    def _prune(self, keep: int) -> None:
        state = self.state()
        records = list(self.newest_first())
        pushes = [record for record in records if record.version is not None]
        refusals = [r for r in records if r.status in ("not_blessed", "invalid_data")]
        staged = [record for record in records if record.status == "staged"]
        needed = {state.serving.number, state.serving.best} if state.serving else set()
        versions = self.serving.versions()
        for record in (*pushes[keep:], *refusals[keep:], *staged[keep:]):
            folder = self.folder(record.number)
            if record.version in versions[:-1]:
                self.files(record).remove_served()
            if record.number not in needed and any(it.name != _RECORD for it in folder.iterdir()):
                remove_files(folder, self.files(record).digests)

    def _is_marked(self, number: int) -> bool:
        return (self.folder(number) / _WITHDRAWN).exists()

    def _numbers(self) -> list[int]:
        return numbered_folders(self.path / "runs")

    def _read(self, number: int) -> Record | Damaged | None:
        """None for an unfinished entry, and for a folder that is not ours."""
        folder = self.folder(number)
        if record := self._load(number, _RECORD):
            return record
        pending = self._load(number, _PENDING)
        if isinstance(pending, Record) and self._was_published(pending):
            return pending
        # The record is read again, as a writer may have swapped the two files meanwhile.
        record = self._load(number, _RECORD)
        if record is None and pending is None and (folder / MODEL / CARD_FILE).exists():
            is_abandoned = (folder / _ABANDONED).exists()
            return None if is_abandoned else Damaged(number, folder / _RECORD, holds_model=True)
        return record

    def _load(self, number: int, name: str) -> Record | Damaged | None:
        path = self.folder(number) / name
        if (content := read_if_there(path)) is None:
            return None
        try:
            fields = json.loads(content)
            if fields["format_version"] <= FORMAT_VERSION:
                return Record.model_validate(fields | {"number": number})
        except (ValueError, KeyError, TypeError, RecursionError):
            return Damaged(number, path, (path.parent / MODEL / CARD_FILE).exists())
        raise ModelError(f"A newer tfx-boost wrote {path}. Upgrade to use this registry.")

    def _was_published(self, pending: Record) -> bool:
        if pending.version is None:
            return False
        graph = read_if_there(self.serving[pending.version] / GRAPH_FILE)
        expected = pending.digests.get(f"{MODEL}/{GRAPH_FILE}")
        return graph is not None and expected in (None, sha256(graph))

    def _settle(self) -> None:
        for number in reversed(self._numbers()):
            folder = self.folder(number)
            if (folder / _PENDING).exists():
                self.serving.settle()
            entry = self._read(number)
            if isinstance(entry, Record):
                if not (folder / _RECORD).exists():
                    write_whole(folder / _RECORD, entry.model_dump_json(indent=1).encode())
                remove_files(folder, [_PENDING])
                return
            if entry is None and isinstance(pending := self._load(number, _PENDING), Record):
                if is_remote(str(self.path)) or is_remote(str(self.serving.path)):
                    write_whole(folder / _ABANDONED, pending.model_dump_json(indent=1).encode())
                files = self.files(pending)
                if pending.version is not None:
                    files.remove_served()
                remove_files(folder, [*files.digests, _RECORD, _PENDING])


def open_registry(project: Project) -> Registry:
    return Registry(project.registry, project.serving)
