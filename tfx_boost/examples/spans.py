"""Which files a run takes: the finished spans of its window, each file with a digest."""

import contextlib
import glob
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from tfx_boost.config.data import DataSettings
from tfx_boost.config.retraining import RetrainingSettings
from tfx_boost.config.section import is_remote
from tfx_boost.errors import DataError
from tfx_boost.storage.files import digest_of
from tfx_boost.storage.location import list_anywhere, locate, on_disk
from tfx_boost.storage.unfinished import unfinished_files

_PLACEHOLDER = re.compile(r"\{(SPAN(?::\d+)?|YYYY|MM|DD)\}")
_WIDTHS = {"YYYY": 4, "MM": 2, "DD": 2}


class Selection(BaseModel, frozen=True):
    """Files by path, each with a digest of its content."""

    files: dict[str, str]
    eval_files: dict[str, str]
    unfinished: list[str]
    """The files of spans that were left out because one of them is still being written."""


def select_files(
    data: DataSettings, settings: RetrainingSettings, own_folders: Sequence[str] = ()
) -> Selection:
    """`own_folders` hold the pipeline's output, which may lie among the data but is none."""
    eval_files = list_anywhere(data.eval_path) if data.eval_path else []
    inside = tuple(f"{folder}/" for folder in own_folders if not data.path.startswith(f"{folder}/"))
    spans = [
        kept
        for span in _spans(data.path)
        if (kept := [p for p in span if p not in eval_files and not p.startswith(inside)])
    ]
    if not spans:
        raise DataError(f"{data.path} holds no data files to train on.")

    local = [path for span in (*spans, eval_files) for path in span if not is_remote(path)]
    busy = unfinished_files(local, settings.settle_seconds)
    # Without all of its eval files, no span can be used.
    finished = [span for span in spans if busy.isdisjoint([*span, *eval_files])]
    window = finished[-settings.window :] if settings.window else finished
    return Selection(
        files={path: _digest(path) for span in window for path in span},
        eval_files={path: _digest(path) for path in eval_files},
        unfinished=sorted(busy.union(*(span for span in spans if not busy.isdisjoint(span)))),
    )


@contextlib.contextmanager
def fetched(selection: Selection) -> Iterator[tuple[list[Path], list[Path]]]:
    """The training and eval files on this disk. None may change until the block ends."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield on_disk(selection.files, folder), on_disk(selection.eval_files, folder)
    for path, digest in (selection.files | selection.eval_files).items():
        if _digest(path) != digest:
            raise DataError(f"{path} changed while it was being read. Run again when it is whole.")


def _spans(pattern: str) -> list[list[str]]:
    """The files of each span, oldest span first."""
    if _PLACEHOLDER.search(pattern):
        return _numbered_spans(pattern)
    root = PurePosixPath(pattern)
    while glob.has_magic(str(root)) and not Path(root).exists():
        root = root.parent
    spans: dict[PurePosixPath, list[str]] = {}
    for file in list_anywhere(pattern):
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
    for file in list_anywhere("[0-9]*".join(literals)):
        if match := matcher.match(file):
            spans.setdefault(tuple(int(match[index + 1]) for index in order), []).append(file)
    return [spans[key] for key in sorted(spans)]


def _digest(path: str) -> str:
    if not is_remote(path):
        return digest_of(Path(path), Path(path).stat().st_size)
    # Both stores keep a checksum of the content, which saves a download.
    remote = locate(path)
    details = remote.fs.info(remote.path)
    return f"{details['size']}:{details.get('crc32c') or details['ETag']}"
