"""What can be told of a stored file without its digest."""

import io
import json
import pkgutil
import zipfile
import zlib
from pathlib import Path

from tfx_boost.serving.layout import CARD_FILE, ENSEMBLE_FILE, GRAPH_FILE, PLAN_FILE, TABLE_FILE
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


def first_malformed(model: Path) -> str | None:
    names = sorted({*files_below(model), *IN_EVERY_MODEL})
    return next((it for it in names if not is_well_formed(it, read_if_there(model / it))), None)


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
