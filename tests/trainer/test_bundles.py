"""Bundling columns or compressing rows changes the speed, and never the model."""

import numpy as np
import pytest

from tests.trainer.samples import assert_same_model
from tfx_boost import BoostedTreesClassifier
from tfx_boost.trainer.boosting import devices
from tfx_boost.trainer.grower import layout


def flags_and_numbers(seed, n_rows=7000):
    """One-hot groups, independent flags with gaps, a constant, small counts and two amounts."""
    rng = np.random.default_rng(seed)
    groups = [np.eye(size)[rng.integers(size, size=n_rows)] for size in rng.integers(2, 90, 3)]
    flags = (rng.random((n_rows, 250)) < rng.uniform(0, 0.6, 250)).astype(float)
    flags[:, :9][rng.random((n_rows, 9)) < 0.1] = np.nan
    others = np.ones((n_rows, 1)), rng.poisson(2, (n_rows, 3)), rng.normal(size=(n_rows, 2))
    X = np.hstack([*groups, flags, *others])
    signal = np.nan_to_num(X, nan=2) @ rng.normal(size=X.shape[1]) + rng.normal(size=n_rows)
    return X, np.digitize(signal, np.quantile(signal, [0.3, 0.7])), rng.integers(3, size=n_rows)


@pytest.mark.parametrize(
    ("seed", "settings"),
    enumerate(
        [
            {"max_depth": 9, "multiclass": "per_class", "n_threads": 3},
            {"max_leaves": 20, "row_subsample": 0.6, "min_samples_leaf": 90, "n_threads": 1},
            {"growth": "layer", "multiclass": "full", "categorical_features": [0]},
            {"learner": "random_forest"},
        ]
    ),
)
def test_the_model_equals_that_of_plain_columns(monkeypatch, seed, settings):
    table, layouts, models = flags_and_numbers(seed), [], []

    def spy(*arguments):
        layouts.append(layout.lay_out(*arguments))
        return layouts[-1]

    monkeypatch.setattr(devices, "lay_out", spy)
    for name, value in (("_ROW_COST", np.inf), ("_ROW_COST", -np.inf), ("_LEAST_ROWS", np.inf)):
        monkeypatch.setattr(layout, name, value)
        models.append(BoostedTreesClassifier(n_trees=3, **settings).fit(*table).ensemble_)
    bundled, compressed, plain = layouts
    assert 0 < len(bundled.bundles.bin_start) < table[0].shape[1] / 4
    assert compressed.has_entries
    assert not len(plain.rest_bins)
    assert_same_model(models[0], models[2])
    assert_same_model(models[1], models[2])
