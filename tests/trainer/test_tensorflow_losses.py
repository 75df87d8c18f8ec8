import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.trainer.samples import LOGISTIC, SOFTMAX, SQUARED, grid_rows
from tfx_boost import BoostedTreesClassifier, BoostedTreesRegressor
from tfx_boost.errors import ConfigError

KERAS = tf.keras.losses


@pytest.mark.parametrize(
    ("task", "loss"),
    [
        (SQUARED, lambda label, margin: tf.square(margin - label) / 2),
        (LOGISTIC, KERAS.BinaryCrossentropy(from_logits=True)),
        (SOFTMAX, KERAS.SparseCategoricalCrossentropy(from_logits=True)),
    ],
)
def test_a_differentiated_loss_equals_the_built_in_one(task, loss):
    rows = grid_rows(400, task)
    kind = BoostedTreesClassifier if task.is_classifier else BoostedTreesRegressor
    custom, built_in = (
        kind(n_trees=4, max_depth=3, loss=own).fit(rows.features, rows.label)
        for own in (loss, None)
    )
    assert_allclose(custom.ensemble_.value, built_in.ensemble_.value, atol=1e-4)


@pytest.mark.parametrize("loss", [KERAS.MeanAbsoluteError, KERAS.Huber()])
def test_a_loss_without_curvature_still_learns(loss):
    rows = grid_rows(400)
    model = BoostedTreesRegressor(n_trees=30, loss=loss).fit(rows.features, rows.label)
    assert np.mean(np.abs(model.predict(rows.features) - rows.label)) < 0.8


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (KERAS.BinaryCrossentropy(), "from_logits=True"),
        (lambda label, margin: tf.reduce_mean(tf.square(margin - label)), "for each row"),
    ],
)
def test_a_loss_that_would_mislead_is_refused(loss, message):
    with pytest.raises(ConfigError, match=message):
        BoostedTreesClassifier(n_trees=1, loss=loss).fit(np.eye(4), [0, 1, 0, 1])
