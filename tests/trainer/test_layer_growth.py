"""`tfbt_reference` holds what the BoostedTrees estimators of TensorFlow 2.8.4 predicted."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.trainer.samples import LOGISTIC, SOFTMAX, SQUARED, fit, grid_rows, margins
from tfx_boost.model.batch import Batch
from tfx_boost.model.task import Task

REFERENCE = Path(__file__).parent / "tfbt_reference"
CASES = json.loads((REFERENCE / "cases.json").read_text())
TASKS = {"y_real": SQUARED, "y_binary": LOGISTIC, "y_class": SOFTMAX}


@pytest.mark.parametrize("name", CASES)
def test_margins_equal_those_of_tf_boosted_trees(name):
    case, table = CASES[name], pd.read_csv(REFERENCE / "rows.csv")
    rows = Batch(table.filter(regex="^x").to_numpy(float), table[case["label"]].to_numpy(float))
    # The estimator's penalties are per example, and it does not halve the squared error.
    scale = len(rows) / 2 if case["label"] == "y_real" else len(rows)
    training = fit(
        rows,
        TASKS[case["label"]],
        growth="layer",
        center_bias=False,
        l1=scale * case.get("l1_regularization", 0),
        l2=scale * case["l2_regularization"],
        min_loss_reduction=scale * case.get("tree_complexity", 0),
        pruning=case.get("pruning_mode", "none"),
        **{key: case[key] for key in ("n_trees", "max_depth", "learning_rate")},
    )
    expected = table.filter(like=f"margin.{name}.").to_numpy().squeeze()
    assert_allclose(margins(training, rows), expected, atol=2e-5)


@pytest.mark.parametrize("multiclass", ["per_class", "diagonal", "full"])
def test_one_layer_is_an_ordinary_stump(multiclass):
    rows = grid_rows(400, SOFTMAX)
    settings = {"n_trees": 5, "max_depth": 1, "multiclass": multiclass, "min_samples_leaf": 1}
    by_layer, by_depth = (fit(rows, SOFTMAX, growth=g, **settings) for g in ("layer", "depth"))
    assert_allclose(margins(by_layer, rows), margins(by_depth, rows), atol=1e-12)


@pytest.mark.parametrize("task", [SQUARED, Task("absolute")])
def test_a_tree_takes_a_step_at_every_layer(task):
    rows = grid_rows(2000, task)
    by_layer, by_depth = (fit(rows, task, growth=g, n_trees=3) for g in ("layer", "depth"))
    assert by_layer.curve.train[0] < by_depth.curve.train[2]


def test_a_layer_sees_only_its_batches():
    rows = grid_rows(40_000)

    def root_gain(**batches):
        return fit(rows, growth="layer", n_trees=1, **batches).ensemble.gain[0]

    shares = [root_gain(batch_size=5000, n_batches_per_layer=n) / root_gain() for n in (2, 4, 8)]
    assert_allclose(shares, [0.25, 0.5, 1], rtol=0.15)


def test_center_bias_starts_from_the_prior_log_odds():
    rows = grid_rows(500, LOGISTIC)
    share = rows.label.mean()
    ensemble = fit(rows, LOGISTIC, growth="layer", n_trees=1).ensemble
    assert_allclose(ensemble.base_margin, np.log(share / (1 - share)))
