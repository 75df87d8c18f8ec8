"""What can be told of a stored file without its digest."""

import io
import json
import pkgutil
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from tfx_boost.serving.layout import (
    CARD_FILE,
    CHECKPOINT_FILE,
    CHECKPOINT_LABEL,
    ENSEMBLE_FILE,
    GRAPH_FILE,
    PLAN_FILE,
    TABLE_FILE,
    graph_version,
)
from tfx_boost.storage.atomic import files_below, read_if_there

LOADED_BY_A_SERVER = (GRAPH_FILE, "variables/variables.index", CHECKPOINT_FILE)
IN_EVERY_MODEL = (*LOADED_BY_A_SERVER, ENSEMBLE_FILE, CARD_FILE, PLAN_FILE, TABLE_FILE)

# By name, as they import NumPy and Arrow, which a run with nothing new does without.
_CLASSES = {
    CARD_FILE: "tfx_boost.serving.card:ModelCard",
    PLAN_FILE: "tfx_boost.transform.plan:FeaturePlan",
    TABLE_FILE: "tfx_boost.examples.info:TableInfo",
}
_ENDINGS = {"variables.index": bytes.fromhex("57fb808b247547db"), ".parquet": b"PAR1"}
_VERSION_ENDS_BY = 128
"""A graph's version is the first text in its file."""


def first_malformed(model: Path, names: Iterable[str] = ()) -> str | None:
    """Of `names`, which include those that a server loads. By default, of all its files."""
    for name in names or sorted({*files_below(model), *IN_EVERY_MODEL}):
        if not is_well_formed(name, read_if_there(model / name)):
            return name
    with (model / GRAPH_FILE).open("rb") as graph:
        start = graph.read(_VERSION_ENDS_BY).decode("latin-1")
    if CHECKPOINT_LABEL not in start:  # Up to 0.2.0, a graph held all its tables.
        return None
    is_own = graph_version((model / CHECKPOINT_FILE).read_bytes()) in start
    return None if is_own else CHECKPOINT_FILE


def is_well_formed(name: str, content: bytes | None) -> bool:
    """Whether the file parses as its kind. Only a vocabulary may be empty."""
    from google.protobuf import empty_pb2, message

    if not content:
        return content is not None and "assets/" in name
    try:
        for file, reader in _CLASSES.items():
            if name.endswith(file):
                pkgutil.resolve_name(reader).model_validate_json(content)
        if name.endswith(".json"):
            json.loads(content)
        elif name.endswith(".pb"):
            return empty_pb2.Empty().ParseFromString(content) == len(content)
        elif name.endswith(".npz"):
            return zipfile.ZipFile(io.BytesIO(content)).testzip() is None
    except (
        ValueError,
        EOFError,
        RuntimeError,
        message.DecodeError,
        zipfile.BadZipFile,
        zlib.error,
    ):
        return False
    return all(content.endswith(end) for kind, end in _ENDINGS.items() if name.endswith(kind))
