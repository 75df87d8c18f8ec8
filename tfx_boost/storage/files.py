"""Which files a path names, and what kind each is."""

import functools
import glob
import hashlib
import re
import time
from pathlib import Path

from tfx_boost.config.data import FileFormat
from tfx_boost.errors import DataError

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_FORMATS: dict[str, FileFormat] = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
    ".tfrecord": "tfrecord",
}
_UNREADABLE = {".xls", ".xlsb", ".ods", ".zip", ".xz", ".feather", ".avro", ".orc", ".pkl"}
# What lies beside data: markers such as _SUCCESS, notes, lock files and unfinished downloads.
_HIDDEN = (".", "_", "~$")
_NOT_DATA = re.compile(
    r"^(readme|licen[cs]e)\b|~$|"
    r"\.(bak|crc|crdownload|html|ipynb|log|md|names|part|pdf|png|py|query|tmp|yaml|yml)$",
    re.IGNORECASE,
)


def list_files(path: str) -> list[Path]:
    """The data files of a file, folder or glob, by name, with `2` before `10`."""
    location = Path(path)
    if location.is_file():
        return [location]
    if location.is_dir():
        files = _files_under(location)
    else:
        # The folders that exist are taken literally, whatever brackets their names hold.
        root = next(parent for parent in location.absolute().parents if parent.is_dir())
        pattern = str(location.absolute().relative_to(root))
        if not glob.has_magic(pattern):
            raise DataError(f"{path} does not exist.")
        files = []
        for name in glob.glob(pattern, root_dir=root, recursive=True):  # noqa: PTH207
            if is_data(Path(name)):
                files += _files_under(root / name) if (root / name).is_dir() else [root / name]
    if not files:
        raise DataError(f"{path} holds no data files.")
    return sorted(set(files), key=natural_order)


def compression_of(path: Path) -> str | None:
    return _COMPRESSIONS.get(path.suffix.lower())


def format_of(path: Path) -> FileFormat:
    suffix = (path.with_suffix("") if compression_of(path) else path).suffix.lower()
    if suffix in _UNREADABLE:
        raise DataError(
            f"{path}: {suffix} files cannot be read. Save the table as CSV, Parquet or .xlsx."
        )
    return "tfrecord" if path.name.startswith("data_tfrecord-") else _FORMATS.get(suffix, "csv")


def digest_of(path: Path, size: int) -> str:
    """The SHA-256 of the file's first `size` bytes. A run asks several times, and reads once."""
    status = path.stat()
    # Unlike the modification time, `ctime` cannot be set. But its clock ticks coarsely.
    is_settled = time.time() - status.st_ctime > 1
    return _digest(path, size, (status.st_ino, status.st_ctime_ns) if is_settled else object())


@functools.lru_cache(maxsize=10_000)
def _digest(path: Path, size: int, state: object) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(min(size, 1 << 22)):
            digest.update(block)
            size -= len(block)
    return digest.hexdigest()


def _files_under(folder: Path) -> list[Path]:
    return [
        file for file in folder.rglob("*") if file.is_file() and is_data(file.relative_to(folder))
    ]


def is_data(relative: Path) -> bool:
    hidden = any(part.startswith(_HIDDEN) for part in relative.parts)
    return not hidden and not _NOT_DATA.search(relative.name)


def natural_order(path: Path) -> tuple[str, Path]:
    return with_padded_numbers(str(path)), path


def with_padded_numbers(text: str) -> str:
    """So that 2 sorts before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)
