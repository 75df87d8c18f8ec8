"""Where things lie in a model's folder and in TF Serving's folder of versions."""

from pathlib import Path
from typing import TYPE_CHECKING

from tfx_boost.errors import ModelError

if TYPE_CHECKING:
    from upath import UPath

GRAPH_FILE = "saved_model.pb"
SAVED_MODEL_PARTS = (GRAPH_FILE, "variables/", "assets/")
ARTIFACT_FOLDER = "Format-Serving"
# TensorFlow ignores `assets.extra`, TF Serving reads one file there, and stock Pushers copy it.
EXTRA_PARTS = ("assets.extra/",)
WARM_UP_FILE = "assets.extra/tf_serving_warmup_requests"
ENSEMBLE_FILE = "assets.extra/ensemble.npz"
MEASURED_FILE = "assets.extra/measured.npz"
"""The Ensemble that never saw the evaluation rows, beside one that was refitted on all."""
CARD_FILE = "assets.extra/card.json"
PLAN_FILE = "assets.extra/features.json"
TABLE_FILE = "assets.extra/table.json"
DIGESTS_FILE = "assets.extra/digests.json"
USUAL_FILE = "assets.extra/usual.json"
"""The statistics that rows to score are checked against. Up to 0.2.0, models had none."""
ROLLBACK_FILE = "assets.extra/rollback"
"""Marks a version that no earlier one may stand in for, as a person withdrew the one before it."""
STAGING_FOLDER = ".tfx-boost-staging"
"""Versions lie one level further down, so that no search for `*/saved_model.pb` finds them."""


def complete_versions(serving: "Path | UPath") -> list[int]:
    """The versions that TF Serving can load, in ascending order."""
    return _versions_with(GRAPH_FILE, serving)


def rollbacks(serving: "Path | UPath") -> set[int]:
    """The versions that rollbacks made, sound or not, but for one that is still on its way."""
    marked = set(_versions_with(ROLLBACK_FILE, serving))
    if marked:
        marked -= set(_versions_with(ROLLBACK_FILE, serving / STAGING_FOLDER))
    return marked


def lost_rollback(fault: str) -> ModelError:
    return ModelError(
        f"{fault}, and the version before was rolled back. "
        "`tfx-boost run` serves the model again from the registry."
    )


def version_to_read(serving: "Path | UPath") -> int | None:
    """The highest that is complete, or else a rollback after it that has lost its graph."""
    return max([*rollbacks(serving), *complete_versions(serving)], default=None)


def _versions_with(file: str, serving: "Path | UPath") -> list[int]:
    names = (path.parents[file.count("/")].name for path in serving.glob(f"*/{file}"))
    return sorted(int(name) for name in names if name.isdecimal())


def version_of(model: Path) -> int | None:
    """A model's version is its folder's name. One that is not in a serving folder may have none."""
    name = model.resolve().name
    return int(name) if name.isdecimal() and int(name) < 2**63 else None


def find_model(path: Path) -> Path:
    """The SavedModel at `path`, in the artifact there, or of the highest version there."""
    version = version_to_read(path)
    versions = [] if version is None else [path / str(version)]
    for folder in (path, path / ARTIFACT_FOLDER, *versions):
        if (folder / GRAPH_FILE).exists():
            if not (folder / CARD_FILE).exists():
                if (folder / ENSEMBLE_FILE).exists():
                    raise ModelError(f"{folder / CARD_FILE} is damaged or missing.")
                raise ModelError(f"{folder} holds a SavedModel that tfx-boost did not make.")
            return folder
        if (folder / ROLLBACK_FILE).exists():
            raise lost_rollback(f"{folder / GRAPH_FILE} is missing")
    raise ModelError(
        f"{path} holds no model. Give a run's serving folder, or one of the versions in it."
    )
