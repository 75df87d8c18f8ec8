"""What can be told of a stored file without the registry's digest."""

import io
import json
import pkgutil
import zipfile
import zlib
from pathlib import Path

from upath import UPath

from tfx_boost.serving.digests import first_altered
from tfx_boost.serving.layout import (
    CARD_FILE,
    ENSEMBLE_FILE,
    GRAPH_FILE,
    PLAN_FILE,
    SAVED_MODEL_PARTS,
    TABLE_FILE,
    WARM_UP_FILE,
)
from tfx_boost.storage.atomic import files_below, read_if_there

LOADED_BY_A_SERVER = (
    GRAPH_FILE,
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
)
IN_EVERY_MODEL = (*LOADED_BY_A_SERVER, ENSEMBLE_FILE, CARD_FILE, PLAN_FILE, TABLE_FILE)

# By name, as they import NumPy and Arrow, which a run with nothing new does without.
_CLASSES = {
    CARD_FILE: "tfx_boost.serving.card:ModelCard",
    PLAN_FILE: "tfx_boost.transform.plan:FeaturePlan",
    TABLE_FILE: "tfx_boost.examples.info:TableInfo",
}
_ENDINGS = {"variables.index": bytes.fromhex("57fb808b247547db"), ".parquet": b"PAR1"}


def has_part_of_a_model(folder: UPath) -> bool:
    """Stray files do not count, nor does an emptied folder, which some stores go on listing."""
    return any(name in IN_EVERY_MODEL for name in files_below(folder))


def first_malformed(model: Path) -> str | None:
    names = sorted({*files_below(model), *IN_EVERY_MODEL})
    return first_altered(model) or _first_unparsed(model, names)


def first_unservable(model: Path) -> str | None:
    """Of the files that TF Serving reads."""
    names = [*LOADED_BY_A_SERVER, *{WARM_UP_FILE}.intersection(files_below(model))]
    return first_altered(model, SAVED_MODEL_PARTS) or _first_unparsed(model, names)


def _first_unparsed(model: Path, names: list[str]) -> str | None:
    return next((it for it in names if not is_well_formed(it, read_if_there(model / it))), None)


def is_well_formed(name: str, content: bytes | None) -> bool:
    """Whether the file parses as its kind. Vocabularies and warm-ups may be empty."""
    from google.protobuf import empty_pb2, message

    if content is not None and name.endswith(WARM_UP_FILE):
        return _has_whole_records(content)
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


def _has_whole_records(content: bytes) -> bool:
    """A TFRecord is its length in 8 bytes, and its data, each followed by a checksum of 4."""
    at = 0
    while at < len(content):
        at += 16 + int.from_bytes(content[at : at + 8], "little")
    return at == len(content)
