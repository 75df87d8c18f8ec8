"""A trained model that scores raw tables: its feature columns, then its trees."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.model.batch import Batch
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.links import apply_link
from tfx_boost.model.prediction import predict_margins
from tfx_boost.model.storage import load_ensemble
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.digests import require_unaltered
from tfx_boost.serving.layout import (
    CARD_FILE,
    ENSEMBLE_FILE,
    EXTRA_PARTS,
    PLAN_FILE,
    SAVED_MODEL_PARTS,
    TABLE_FILE,
    USUAL_FILE,
    find_model,
    version_of,
)
from tfx_boost.serving.table_reading import RowReader
from tfx_boost.serving.targets import labelled_batch, log_exposure
from tfx_boost.transform.arrow_features import ArrowFeatures
from tfx_boost.transform.plan import FeaturePlan

if TYPE_CHECKING:
    import pandas as pd

Transform = Callable[[pa.Table], NDArray[np.float64]]


@dataclass(frozen=True, eq=False, repr=False)
class ServedModel:
    """Gives the same numbers as the SavedModel's signatures, with faster trees.

    `predict` and `read` take a user's rows. The other methods take tables that have been read.
    """

    ensemble: Ensemble
    card: ModelCard
    transform: Transform
    version: int | None = None
    """Its folder's name, if that is a number."""
    about_rows: Mapping[str, bytes] = field(default_factory=dict)
    """The file that rows to score are checked against. The model may outlive its folder."""

    @classmethod
    def load(cls, path: str | Path) -> "ServedModel":
        """Open a version, a Trainer's artifact, or the newest version in a serving folder."""
        folder = find_model(Path(path))
        require_unaltered(folder, EXTRA_PARTS)
        ensemble = load_ensemble(folder / ENSEMBLE_FILE)
        card = ModelCard.model_validate_json((folder / CARD_FILE).read_bytes())
        plan = FeaturePlan.model_validate_json((folder / PLAN_FILE).read_bytes())
        transform: Transform
        if plan.user_outputs:
            from tfx_boost.serving.stored_transform import load_transform  # It imports TensorFlow.

            require_unaltered(folder, SAVED_MODEL_PARTS)
            transform = load_transform(folder)
        else:
            transform = ArrowFeatures(plan)
        stored = [name for name in (USUAL_FILE, TABLE_FILE) if (folder / name).exists()]
        about_rows = {name: (folder / name).read_bytes() for name in stored[:1]}
        return cls(ensemble, card, transform, version_of(folder), about_rows)

    def __repr__(self) -> str:
        return (
            f"ServedModel(label={self.card.label!r}, version={self.version}, "
            f"inputs={len(self.card.inputs)}, trees={self.ensemble.n_trees})"
        )

    def features(self, table: pa.Table) -> NDArray[np.float64]:
        return self.transform(table)

    def offset(self, table: pa.Table) -> NDArray[np.float64] | None:
        return log_exposure(table, self.card)

    def batch(self, table: pa.Table) -> Batch:
        """Rows with their labels. A class that the model does not know is NaN."""
        return labelled_batch(self.features(table), table, self.card)

    def margins(self, table: pa.Table) -> NDArray[np.float64]:
        return predict_margins(self.ensemble, self.features(table), self.offset(table))

    def read(self, rows: "pd.DataFrame | pa.Table", notes: list[str] | None = None) -> pa.Table:
        """The model's inputs from a data frame or an Arrow table, read as a file's values are.

        How they were read is added to `notes`.
        """
        return self._reader(rows, notes)

    @cached_property
    def _reader(self) -> RowReader:
        return RowReader(self.card)

    def predict(
        self,
        rows: "pd.DataFrame | pa.Table",
        *,
        explain: bool = False,
        reasons: int = 0,
        background: "pd.DataFrame | pa.Table | None" = None,
        strict: bool = False,
    ) -> Any:
        """Score rows. Columns are matched by name, and others are ignored.

        Args:
            explain: Add SHAP values. With more than two classes, those of the predicted class.
            reasons: Add this many of each row's strongest columns.
            background: Rows to explain against. With them, SHAP values are interventional.
            strict: Raise a `DataError` in place of each `DataWarning`, as on an unseen category.

        Returns:
            For a data frame, one with its index and the columns of `tfx-boost predict`. For an
            Arrow table, the signatures' outputs by name, and those columns too if it explains.
        """
        from tfx_boost.serving.row_scoring import score_rows  # It builds on this module.

        return score_rows(self, rows, explain, reasons, background, strict)

    def outputs(self, margins: NDArray[np.float64]) -> dict[str, np.ndarray]:
        """What the signatures return for these margins."""
        linked = apply_link(self.ensemble.link, margins)
        outputs = {"margin": margins[:, 0] if self.ensemble.n_outputs == 1 else margins}
        if not self.card.classes:
            return {"prediction": linked[:, 0], **outputs}
        prediction = np.array(self.card.classes)[self.card.decide(linked)]
        return {"prediction": prediction, "probabilities": linked, **outputs}
