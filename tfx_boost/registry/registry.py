"""The log of runs, rollbacks and acceptances, kept in step with the serving folder.

An entry is a numbered folder. Its files are written first, then `pending.json`, then the version in
the serving folder, then `record.json`. A pending entry counts if its version is complete, so a
process may be killed at any point: the push then either happened, with its entry, or did not.
"""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from upath import UPath

from tfx_boost.errors import ModelError
from tfx_boost.registry.record import FORMAT_VERSION, Record, RegistryState
from tfx_boost.registry.serving_folder import ServingFolder
from tfx_boost.storage.atomic import copy_folder, numbered_folders, remove_folder, write_whole
from tfx_boost.storage.location import locate
from tfx_boost.storage.lock import locked

MODEL = "model"
SCHEMA = "schema"
STATISTICS = "statistics"
TUNING = "tuning"
REPORT = "report.html"
EVALUATION = "evaluation.json"
EXPLANATIONS = "explanations"
VALIDATION = "validation.json"

_RECORD = "record.json"
_PENDING = "pending.json"


class Registry:
    """Reading needs no lock. Call `next_entry`, `add` and `prune` within `changing()`."""

    def __init__(self, location: str, serving: str) -> None:
        self.path = locate(location)
        self.serving = ServingFolder(serving)

    def folder(self, number: int) -> UPath:
        return self.path / "runs" / str(number)

    def newest_first(self) -> Iterator[Record]:
        for number in reversed(self._numbers()):
            if record := self._read(number):
                yield record

    def state(self) -> RegistryState:
        version = self.serving.newest()
        latest = last_push = serving = None
        acceptances = []
        for record in self.newest_first():
            latest = latest or record
            if record.status == "accepted" and last_push is None:
                acceptances.append(record)
            if record.version is not None:
                last_push = last_push or record
                if version is None or record.version <= version:
                    serving = record if record.version == version else None
                    break
        is_held = last_push is not None and last_push.status == "rolled_back" and not acceptances
        return RegistryState(
            version=version,
            serving=serving,
            latest=latest,
            is_held=is_held,
            acceptances=acceptances,
        )

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """Take the lock, and settle whatever a killed process left."""
        with locked(self.path):
            self._settle_last_entry()
            yield

    def next_entry(self) -> tuple[int, int]:
        """The number of the next entry, and the version that it would push."""
        last_pushed = next((r.version for r in self.newest_first() if r.version is not None), 0)
        number = max(self._numbers(), default=0) + 1
        return number, max(self.serving.next_version(), last_pushed + 1)

    def add(self, record: Record, files: Path | UPath | None = None) -> None:
        """Store an entry and, if it names a version, serve the model among its `files`."""
        folder, content = self.folder(record.number), record.model_dump_json(indent=1).encode()
        try:
            if files is not None:
                copy_folder(files, folder, skip=(_RECORD, _PENDING))
                if record.version is not None:
                    write_whole(folder / _PENDING, content)
                    self.serving.publish(files / MODEL, record.version)
            write_whole(folder / _RECORD, content)
        except OSError:
            # On a full disk this frees what the attempt took.
            with contextlib.suppress(OSError):
                self._settle_last_entry()
            if self._read(record.number) is None:
                raise
        else:
            (folder / _PENDING).unlink(missing_ok=True)

    def prune(self, keep: int) -> None:
        """Delete the files, but not the records, of all but the newest versions and refusals."""
        state = self.state()
        records = list(self.newest_first())
        pushes = [record for record in records if record.version is not None]
        refusals = [r for r in records if r.status in ("not_blessed", "invalid_data")]
        needed = {state.serving.number, state.serving.best} if state.serving else set()
        versions = self.serving.versions()
        for record in (*pushes[keep:], *refusals[keep:]):
            if record.version is not None and record.version in versions[:-1]:
                self.serving.remove(record.version)
            if record.number not in needed:
                self._remove_files(record.number)

    def _numbers(self) -> list[int]:
        return numbered_folders(self.path / "runs")

    def _read(self, number: int) -> Record | None:
        # The record is read again last, as a writer may have swapped the two files meanwhile.
        for name in (_RECORD, _PENDING, _RECORD):
            record = _load(self.folder(number) / name)
            if record and (name == _RECORD or record.version in self.serving.versions()):
                return record
        return None

    def _settle_last_entry(self) -> None:
        for number in self._numbers()[-1:]:
            folder = self.folder(number)
            if record := self._read(number):
                if not (folder / _RECORD).exists():
                    write_whole(folder / _RECORD, record.model_dump_json(indent=1).encode())
                (folder / _PENDING).unlink(missing_ok=True)
                return
            if (pending := _load(folder / _PENDING)) and pending.version is not None:
                self.serving.remove(pending.version)
            remove_folder(folder)

    def _remove_files(self, number: int) -> None:
        for path in self.folder(number).iterdir():
            if path.name != _RECORD:
                remove_folder(path)


def _load(path: UPath) -> Record | None:
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] <= FORMAT_VERSION:
            return Record.model_validate(fields)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError) as error:
        raise ModelError(f"The registry's {path} is damaged: {error}") from error
    raise ModelError(f"A newer tfx-boost wrote {path}. Upgrade to use this registry.")
