"""Which files a run takes: the finished spans of its window, each file with a digest."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel

from tfx_boost.config.data import DataSettings
from tfx_boost.config.database import QUERY
from tfx_boost.config.retraining import RetrainingSettings
from tfx_boost.config.section import is_remote
from tfx_boost.errors import DataError
from tfx_boost.storage.files import digest_of
from tfx_boost.storage.location import locate
from tfx_boost.storage.partitions import partition_of, period_of, root_of, time_keys
from tfx_boost.storage.query_sizes import query_sizes_digest
from tfx_boost.storage.table_folders import is_delta, list_loose_files
from tfx_boost.storage.unfinished import unfinished_files

_PLACEHOLDER = re.compile(r"\{(SPAN(?::\d+)?|YYYY|MM|DD)\}")
_WIDTHS = {"YYYY": 4, "MM": 2, "DD": 2}


class DeltaVersion(BaseModel, frozen=True):
    id: str
    version: int
    window: int | None = None


class Selection(BaseModel, frozen=True):
    """Files by path, each with a digest of its content.

    A query and a Delta table count as one file, whose digest is empty until it has been read.
    """

    files: dict[str, str]
    eval_files: dict[str, str]
    unfinished: list[str]
    """The files of spans that were left out because one of them is still being written."""
    delta: dict[str, DeltaVersion] = {}

    def version_and_window(self, path: str) -> tuple[int, int | None] | None:
        """None unless `path` is a Delta table."""
        table = self.delta.get(path)
        return (table.version, table.window) if table else None

    def with_digests(self, digests: Mapping[str, str]) -> "Selection":
        found = {
            side: {name: digests.get(name, old) for name, old in getattr(self, side).items()}
            for side in ("files", "eval_files")
        }
        return self.model_copy(update=found)


def select_files(
    data: DataSettings, settings: RetrainingSettings, own_folders: Sequence[str] = ()
) -> Selection:
    """`own_folders` hold the pipeline's output, which may lie among the data but is none."""
    delta = {
        path: _current_version(path, settings.window if path == data.path else None)
        for path in (data.path, data.eval_path)
        if path and is_delta(path)
    }
    tables = {*delta, QUERY}
    eval_files = []
    if data.eval_path:
        eval_files = (
            [data.eval_path] if data.eval_path in delta else list_loose_files(data.eval_path)
        )
    inside = tuple(f"{it}/" for it in own_folders if not data.origin.startswith(f"{it}/"))
    spans = [
        kept
        for span in ([[data.origin]] if data.origin in tables else _spans(data.origin))
        if (kept := [p for p in span if p not in eval_files and not p.startswith(inside)])
    ]
    if not spans:
        but = " but those of data.eval_path" if eval_files else ""
        raise DataError(f"{data.origin} holds no data files to train on{but}.")

    paths = [path for span in (*spans, eval_files) for path in span if path not in tables]
    busy = unfinished_files([it for it in paths if not is_remote(it)], settings.settle_seconds)
    # Without all of its eval files, no span can be used.
    finished = [span for span in spans if busy.isdisjoint([*span, *eval_files])]
    window = finished[-settings.window :] if settings.window else finished
    return Selection(
        files={
            it: "" if it in tables else digest_anywhere(it, data) for span in window for it in span
        },
        eval_files={it: "" if it in tables else digest_anywhere(it, data) for it in eval_files},
        unfinished=sorted(busy.union(*(span for span in spans if not busy.isdisjoint(span)))),
        delta=delta,
    )


def _current_version(path: str, window: int | None) -> DeltaVersion:
    from tfx_boost.readers.delta import open_delta  # It imports Arrow.

    table = open_delta(path, log_only=True)
    return DeltaVersion(id=table.metadata().id, version=table.version(), window=window)


def _spans(pattern: str) -> list[list[str]]:
    """The files of each span, oldest span first."""
    if _PLACEHOLDER.search(pattern):
        return _numbered_spans(pattern)
    root, files = root_of(pattern), list_loose_files(pattern)
    partitions = [partition_of(file, root) for file in files]
    spans: dict[Any, list[str]] = {}
    if keys := time_keys(partitions):
        for file, partition in zip(files, partitions, strict=True):
            spans.setdefault(period_of(partition, keys), []).append(file)
        return [spans[period] for period in sorted(spans)]
    for file in files:
        path = PurePosixPath(file)
        spans.setdefault(path if path.parent == root else path.parent, []).append(file)
    return list(spans.values())


def _numbered_spans(pattern: str) -> list[list[str]]:
    literals, fields = _PLACEHOLDER.split(pattern)[::2], _PLACEHOLDER.findall(pattern)
    wildcards = [re.escape(text).replace(r"\*", ".*?").replace(r"\?", ".") for text in literals]
    groups = [rf"(\d{{{_WIDTHS[field]}}})" if field in _WIDTHS else r"(\d+)" for field in fields]
    matcher = re.compile("".join(map(str.__add__, wildcards, [*groups, "(?:/|$)"])))
    # A date sorts by year, month and day, in whichever order the path gives them.
    order = sorted(range(len(fields)), key=lambda index: "YMDS".index(fields[index][0]))
    spans: dict[tuple[int, ...], list[str]] = {}
    for file in list_loose_files("[0-9]*".join(literals)):
        if match := matcher.match(file):
            spans.setdefault(tuple(int(match[index + 1]) for index in order), []).append(file)
    return [spans[key] for key in sorted(spans)]


def stored_size(digest: str) -> int:
    """That of a file in an object store, from its `digest_anywhere`."""
    return int(digest.partition(":")[0])


def digest_anywhere(path: str, data: DataSettings) -> str:
    return _own_digest(path) + query_sizes_digest(path, data)


def _own_digest(path: str) -> str:
    if not is_remote(path):
        return digest_of(Path(path), Path(path).stat().st_size)
    # Both stores keep a checksum of the content, which saves a download.
    remote = locate(path)
    details = remote.fs.info(remote.path)
    return f"{details['size']}:{details.get('crc32c') or details['ETag']}"
