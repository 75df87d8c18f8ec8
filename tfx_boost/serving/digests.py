"""A model's own record of its files, by which damage shows without the registry."""

import hashlib
import json
from pathlib import Path

from tfx_boost.errors import ModelError
from tfx_boost.serving.layout import CARD_FILE, DIGESTS_FILE, WARM_UP_FILE
from tfx_boost.storage.atomic import files_below, read_if_there


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_digests(model: Path) -> None:
    """Warm-up requests are left out, as they are the operator's to replace."""
    names = sorted(set(files_below(model)) - {DIGESTS_FILE, WARM_UP_FILE})
    digests = {name: sha256((model / name).read_bytes()) for name in names}
    (model / DIGESTS_FILE).write_text(json.dumps(digests, indent=1), "utf-8")


def first_altered(model: Path, starts: tuple[str, ...] = ("",)) -> str | None:
    """Of the files whose names have one of these `starts`."""
    if (content := read_if_there(model / DIGESTS_FILE)) is None:
        return DIGESTS_FILE if _had_digests(model) else None
    try:
        digests = json.loads(content).items()
    except (ValueError, AttributeError):
        return DIGESTS_FILE
    present = set(files_below(model))
    for name, digest in digests:
        if name.startswith(starts) and (
            name not in present or sha256((model / name).read_bytes()) != digest
        ):
            return name
    return None


def _had_digests(model: Path) -> bool:
    try:
        return json.loads((model / CARD_FILE).read_bytes())["has_digests"]
    except (OSError, ValueError, KeyError, TypeError):
        return False


def require_unaltered(model: Path, starts: tuple[str, ...]) -> None:
    if name := first_altered(model, starts):
        raise ModelError(f"{model / name} is damaged or missing.")
