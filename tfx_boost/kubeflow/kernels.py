"""Fills Numba's cache while the image is built, so that no pod has to compile a kernel."""

from typing import Any

import numpy as np

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.contributions import directional_contributions
from tfx_boost.model.interventional_shap import interventional_shap
from tfx_boost.model.prediction import predict_margins
from tfx_boost.model.shap_interactions import interaction_matrices
from tfx_boost.model.task import Task
from tfx_boost.model.tree_shap import tree_shap
from tfx_boost.trainer.training import train

_CASES: list[tuple[Task, dict[str, Any]]] = [
    (Task("logistic", 2), {"additive_start": 1}),
    (Task("squared"), {"max_leaves": 40, "row_subsample": 0.8, "monotone": {"x0": 1}}),
    (Task("softmax", 3), {"growth": "layer", "multiclass": "full"}),
    (Task("softmax", 3), {"learner": "random_forest"}),
    (Task("quantile"), {"max_depth": 6, "pruning": "post"}),
    (Task("absolute"), {}),
    (Task("huber"), {}),
    (Task("poisson"), {}),
    (Task("gamma"), {}),
    (Task("lambdarank"), {"early_stopping": True}),
]


def compile_kernels() -> None:
    """Train, predict and explain in each of the ways that have kernels of their own."""
    rng, n_rows = np.random.default_rng(0), 3000
    rows = np.column_stack([rng.normal(size=(n_rows, 3)), rng.integers(0, 300, (n_rows, 2))])
    rows[:, 3] %= 5
    features = [*(Feature(f"x{i}") for i in range(3)), Feature("few", 5), Feature("many", 300)]
    for task, settings in _CASES:
        label = np.floor(rows[:, 0] + rows[:, 3] + rows[:, 4] // 100) % (task.n_classes or 4)
        label += task.objective == "gamma"  # Its labels must be above zero.
        group = np.arange(n_rows) // 10 if task.objective == "lambdarank" else None
        batches = [Batch(rows, label, group=group)]
        model = train(batches, features, task, TrainerSettings(n_trees=5, **settings)).ensemble
        for some in (rows, rows[:1], rows.astype(np.float32)):
            predict_margins(model, some)
            tree_shap(model, some)
            directional_contributions(model, some)
            interaction_matrices(model, some[:100])
            interventional_shap(model, some[:100], rows[:10])
    mostly_zero = rng.normal(size=(n_rows, 100)) * (rng.random((n_rows, 100)) < 0.05)
    features = [Feature(f"x{i}") for i in range(100)]
    train([Batch(mostly_zero, rows[:, 0])], features, Task("squared"), TrainerSettings(n_trees=1))


if __name__ == "__main__":
    compile_kernels()
