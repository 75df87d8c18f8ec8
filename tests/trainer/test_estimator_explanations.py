"""The estimators' interaction values and interventional SHAP, beside the shap library's."""

import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tfx_boost import BoostedTreesClassifier, BoostedTreesRegressor
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.model.ensemble import LEAF


def frame_and_labels(n_classes):
    """The label depends on `size` times being in Oslo."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 3)), columns=["gap", "size", "noise"])
    frame["city"] = rng.choice(["Lima", "Oslo", "Pune"], 600)
    frame.loc[::7, "gap"] = np.nan
    score = frame["size"] * np.where(frame.city == "Oslo", 1, -1) + 0.3 * frame.gap.isna()
    return frame, pd.qcut(score, n_classes, labels=list("abc")[:n_classes]).astype(str)


def for_shap(ensemble):
    """Numeric trees with one output, in the library's own format."""
    trees = []
    for start, stop in zip(ensemble.tree_start[:-1], ensemble.tree_start[1:], strict=True):
        nodes = slice(start, stop)
        left, right = (
            np.where(ensemble.feature[nodes] == LEAF, -1, side[nodes] - start)
            for side in (ensemble.left, ensemble.right)
        )
        trees.append(
            {
                "children_left": left,
                "children_right": right,
                "children_default": np.where(ensemble.missing_left[nodes], left, right),
                "features": ensemble.feature[nodes],
                "thresholds": ensemble.threshold[nodes].copy(),
                "values": ensemble.value[nodes].copy(),
                "node_sample_weight": ensemble.cover[nodes].copy(),
            }
        )
    return {"trees": trees, "base_offset": ensemble.base_margin[0]}


def test_values_match_the_shap_librarys():
    rng = np.random.default_rng(0)
    X = rng.integers(-9, 9, size=(900, 8)).astype(float)
    y = X[:, 0] * X[:, 1] + X[:, 2] * (X[:, 3] > 0) + rng.normal(size=900)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = BoostedTreesRegressor(n_trees=15, max_depth=7, learning_rate=0.3).fit(X, y)
    rows, background, trees = X[:40] + 0.25, X[-60:] + 0.25, for_shap(model.ensemble_)

    expected = shap.TreeExplainer(trees).shap_interaction_values(rows)
    assert_allclose(model.shap_interaction_values(rows), expected, atol=1e-9)
    assert_allclose(model.shap_interaction_values(sparse.csr_matrix(rows)), expected, atol=1e-9)
    peer = shap.TreeExplainer(trees, background, feature_perturbation="interventional")
    found = model.explain(rows, background=background)
    assert_allclose(found.values, peer.shap_values(rows), atol=1e-5)  # It works in float32.
    assert_allclose(found.base_values, peer.expected_value)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("learner", ["boosting", "random_forest"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_explanations_add_up_name_the_pair_and_are_drawn(n_classes, learner):
    from matplotlib import pyplot

    frame, labels = frame_and_labels(n_classes)
    model = BoostedTreesClassifier(n_trees=20, learner=learner).fit(frame, labels)
    rows, background = frame[:50], frame[-80:][frame.columns[::-1]]
    margins = model.shap_values(rows).sum(axis=1) + model.expected_value_

    compared = model.explain(rows, background=background)
    assert_array_equal(compared.values, model.shap_values(rows, background=background))
    assert_allclose(compared.values.sum(axis=1) + compared.base_values, margins, atol=1e-12)
    pairs = model.explain(rows, interactions=True)
    assert_allclose(pairs.values.sum(axis=2), model.explain(rows).values, atol=1e-12)
    assert_allclose(pairs.values.sum(axis=(1, 2)) + pairs.base_values, margins, atol=1e-12)
    strength = pytest.approx(2 * np.abs(pairs.values[:, 1, 3]).sum() / 50)
    assert model.strongest_pairs(rows).iloc[0].tolist() == ["size", "city", strength]

    pyplot.switch_backend("agg")
    if n_classes > 2:
        compared, pairs = compared[:, :, "c"], pairs[:, :, :, 2]
    assert pairs.shape == (50, 4, 4)
    shap.plots.waterfall(compared[0], show=False)
    texts = [tick.get_text() for axes in pyplot.gcf().axes for tick in axes.get_yticklabels()]
    pyplot.close("all")
    assert f"{rows.city[0]} = city" in texts


def test_a_wrong_background_is_named():
    frame, labels = frame_and_labels(2)
    model = BoostedTreesClassifier(n_trees=2).fit(frame, labels)
    with pytest.raises(DataError, match=r"background .* lacks the column 'city'"):
        model.shap_values(frame, background=frame.drop(columns="city"))
    with pytest.raises(DataError, match=r"background .* at least one row"):
        model.shap_values(frame, background=frame[:0])
    with pytest.raises(ConfigError, match="no background"):
        model.explain(frame, background=frame, interactions=True)
