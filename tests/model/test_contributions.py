import dataclasses

import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from tests.model.ensembles import ensembles, probing_rows, random_ensemble
from tests.model.reference import child, reference_margins
from tfx_boost.model.contributions import directional_contributions
from tfx_boost.model.ensemble import LEAF
from tfx_boost.model.importance import gain_importance

LINKS = {"identity": np.array, "logit": expit, "softmax": softmax}


def follow_paths(ensemble, row):
    link, width = LINKS[ensemble.link], ensemble.value.shape[1]
    trees = list(zip(ensemble.tree_start, ensemble.tree_output, strict=False))
    margin = ensemble.base_margin.copy()
    for root, output in trees:
        margin[output : output + width] += ensemble.value[root]
    credit = np.zeros((len(row), ensemble.n_outputs))
    for node, output in trees:
        while ensemble.feature[node] != LEAF:
            before, below = link(margin), child(ensemble, node, row)
            margin[output : output + width] += ensemble.value[below] - ensemble.value[node]
            credit[ensemble.feature[node]] += link(margin) - before
            node = below
    return credit


@given(ensembles())
def test_each_change_is_credited_and_all_add_up_to_the_prediction(ensemble):
    rows = probing_rows(ensemble, 10)
    values, bias = directional_contributions(ensemble, rows)
    assert_allclose(values, [follow_paths(ensemble, row) for row in rows], atol=1e-12)
    predictions = [LINKS[ensemble.link](margin) for margin in reference_margins(ensemble, rows)]
    assert_allclose(bias + values.sum(axis=1), predictions, atol=1e-12)


def test_importance_is_each_features_share_of_the_positive_gain():
    ensemble = random_ensemble(n_trees=4, max_depth=1, split_chance=1, n_categories=(0, 0, 0))
    feature, gain = ensemble.feature.copy(), ensemble.gain.copy()
    feature[::3], gain[::3] = [2, 0, 2, 0], [1, 2, 5, -9]
    ensemble = dataclasses.replace(ensemble, feature=feature, gain=gain)
    assert_array_equal(gain_importance(ensemble), [0.25, 0, 0.75])


def test_a_model_without_splits_has_no_importance():
    assert_array_equal(gain_importance(random_ensemble(max_depth=0)), [0, 0, 0, 0])
