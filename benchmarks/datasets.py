"""Real tables as the engine takes them, for the benchmarks that skip the pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.links import apply_link
from tfx_boost.model.prediction import predict_margins
from tfx_boost.model.task import Task
from tfx_boost.trainer.training import train

BINARY = Task("logistic", 2)


@dataclass(frozen=True)
class Dataset:
    rows: Batch
    features: tuple[Feature, ...]
    task: Task

    @classmethod
    def of(
        cls, frame: pd.DataFrame, label: pd.Series, task: Task, **per_row: np.ndarray
    ) -> "Dataset":
        """Columns that are not numbers are categories."""
        features, columns = [], []
        for name, values in frame.items():
            is_number = pd.api.types.is_numeric_dtype(values)
            codes, names = (values, ()) if is_number else pd.factorize(values, sort=True)
            features.append(Feature(str(name), len(names)))
            columns.append(codes if is_number else np.where(codes < 0, np.nan, codes))
        matrix = np.column_stack(columns).astype(np.float32)
        return cls(Batch(matrix, label.to_numpy(np.float64), **per_row), tuple(features), task)

    @property
    def categorical(self) -> list[int]:
        return [index for index, feature in enumerate(self.features) if feature.n_categories]

    @property
    def xgboost_types(self) -> dict:
        kinds = ["c" if feature.n_categories else "q" for feature in self.features]
        return {"feature_types": kinds, "enable_categorical": True}

    def take(self, rows: np.ndarray) -> "Dataset":
        return replace(self, rows=self.rows.take(rows))

    def every_fifth(self) -> tuple["Dataset", "Dataset"]:
        """The training rows, and every fifth row from the first as the test rows."""
        is_test = np.arange(len(self.rows)) % 5 == 0
        return self.take(np.flatnonzero(~is_test)), self.take(np.flatnonzero(is_test))

    def folds(self) -> Iterator[tuple["Dataset", "Dataset"]]:
        """Five shuffled pairs of training and test rows."""
        kind = StratifiedKFold if self.task.is_classifier else KFold
        for fitted, tested in kind(5, shuffle=True, random_state=0).split(
            self.rows.features, self.rows.label
        ):
            yield self.take(fitted), self.take(tested)

    def fit(self, settings: TrainerSettings) -> Ensemble:
        return train([self.rows], self.features, self.task, settings).ensemble

    def predict(self, model: Ensemble) -> np.ndarray:
        """The prediction, or the second class's probability."""
        margins = predict_margins(model, self.rows.features, self.rows.offset)
        return apply_link(model.link, margins)[:, -1]
