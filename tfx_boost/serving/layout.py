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


def complete_versions(serving: "Path | UPath") -> list[int]:
    """The versions that TF Serving can load, in ascending order."""
    names = (graph.parent.name for graph in serving.glob(f"*/{GRAPH_FILE}"))
    return sorted(int(name) for name in names if name.isdecimal())


def version_of(model: Path) -> int | None:
    """A model's version is its folder's name. One that is not in a serving folder may have none."""
    name = model.resolve().name
    return int(name) if name.isdecimal() and int(name) < 2**63 else None


def find_model(path: Path) -> Path:
    """The SavedModel at `path`, in the artifact there, or of the highest version there."""
    versions = [path / str(version) for version in complete_versions(path)[-1:]]
    for folder in (path, path / ARTIFACT_FOLDER, *versions):
        if (folder / GRAPH_FILE).exists():
            if not (folder / CARD_FILE).exists():
                if (folder / ENSEMBLE_FILE).exists():
                    raise ModelError(f"{folder / CARD_FILE} is damaged or missing.")
                raise ModelError(f"{folder} holds a SavedModel that tfx-boost did not make.")
            return folder
    raise ModelError(
        f"{path} holds no model. Give a run's serving folder, or one of the versions in it."
    )
