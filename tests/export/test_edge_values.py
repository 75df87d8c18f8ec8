"""Values at the edges of float32, and ties, mean the same in every back end."""

import dataclasses

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from tests.export.test_explain import answers
from tests.support.models import as_table, exported
from tests.support.onnx import onnx_function, onnx_outputs
from tests.support.tables import checking_exports_in_this_process
from tfx_boost.errors import ModelError
from tfx_boost.export.onnx.model import _predicted_class, export_onnx
from tfx_boost.export.outputs import decide
from tfx_boost.export.requests import raw_columns, serialized_examples
from tfx_boost.export.verification import verify_export
from tfx_boost.model.ensemble import LEAF
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.served_model import ServedModel

N = 300
rng = np.random.default_rng(0)
X = rng.integers(-2, 3, N) / 2
TINY = [-1e-37, -1e-40, -1e-45, -0.0, 0.0, 1e-45, 1e-40, 1e-37]


def doors_of(folder):
    """Functions from a table to its margins."""
    loaded, written = tf.saved_model.load(str(folder)), export_onnx(folder)

    def tensors(rows):
        return {name: tf.constant(it, tf.float64) for name, it in raw_columns(rows).items()}

    def examples(rows):
        return tf.constant(serialized_examples(rows.cast(as_table(rows.to_pydict()).schema, False)))

    doors = [
        ServedModel.load(folder).predict,
        lambda rows: loaded.signatures["predict"](**tensors(rows)),
        lambda rows: loaded.signatures["explain"](**tensors(rows)),
        lambda rows: loaded.signatures["serving_default"](examples=examples(rows)),
        lambda rows: onnx_outputs(written, raw_columns(rows)),
    ]
    return [lambda rows, door=door: np.array(door(rows)["margin"]) for door in doors]


@pytest.mark.parametrize("engine", ["native", "xgboost", "lightgbm", "sklearn"])
def test_a_split_at_zero_passes_the_check_and_tiny_numbers_are_zero(tmp_path, engine):
    pytest.importorskip("numpy" if engine == "native" else engine)
    # XGBoost splits on a value, and the others between two.
    x = X if engine == "xgboost" else np.where(X >= 0, 0.5, -0.5)
    table = as_table({"x": x, "y": (x >= 0) + rng.normal(0, 0.1, N)})
    folder, model = exported(table, tmp_path, {"engine": engine, "n_trees": 2, "max_depth": 1})
    with checking_exports_in_this_process():
        verify_export(folder, model, table)
    if engine == "xgboost":
        assert np.abs(model.ensemble.threshold[model.ensemble.feature != LEAF]).max() < 1e-44
    doors = doors_of(folder)
    expected = doors[0](pa.table({"x": [TINY[0], *[0.0] * 6, TINY[-1]]}))
    for door in doors:
        assert_allclose(door(pa.table({"x": TINY})), expected, atol=1e-12)


def test_every_door_takes_and_refuses_the_same_exposures(tmp_path):
    table = as_table({"x": X, "years": rng.uniform(0.5, 2, N), "y": rng.poisson(np.exp(X))})
    doors = doors_of(exported(table, tmp_path, exposure="years", objective="poisson")[0])
    years = np.array([1, 2e-38, 3e38])
    for door in doors:
        margins = door(pa.table({"x": [0.5] * 3, "years": years}))
        assert_allclose(margins - margins[0], np.log(years), atol=1e-6)
        for wrong in (np.inf, 1e39, 1e-40, 1e-50, 0.0, -1.0, np.nan):
            with pytest.raises(Exception, match=r"exposure .*years.* must be a number above 0"):
                door(pa.table({"x": [0.5, 0.5], "years": [1.0, wrong]}))


def card_of(classes, **decision):
    return ModelCard(sources=[], label="y", label_type="integer", classes=classes, **decision)


def decided_by_all(card, probabilities):
    width = len(card.classes)
    in_onnx = onnx_function(lambda it: _predicted_class(it.reshape(-1, width), card), np.float64)
    decided = card.decide(probabilities)
    assert_array_equal(decide(tf.constant(probabilities), card), decided)
    assert_array_equal(in_onnx(probabilities.ravel()), decided)
    return decided.tolist()


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("threshold", [0.01, 0.3, 0.5, 2 / 3, 0.99])
def test_a_probability_on_the_threshold_is_not_above_it(positive, threshold):
    p = threshold + np.array([-1e-5, -5e-10, 0, 1e-16, 5e-10, 1e-5])
    probabilities = np.column_stack([1 - p, p] if positive else [p, 1 - p])
    card = card_of([0, 1], positive=positive, threshold=threshold)
    assert decided_by_all(card, probabilities) == [1 - positive] * 5 + [positive]


def test_a_threshold_near_zero_keeps_its_meaning():
    p = np.array([0, 0.9e-12, 1.1e-12])
    card = card_of([0, 1], threshold=1e-12)
    assert decided_by_all(card, np.column_stack([1 - p, p])) == [0, 0, 1]


def test_the_first_of_tied_classes_wins():
    probabilities = np.array([0.3, 0.5, 0.2]) + np.outer([-5e-10, 0, 5e-10, 1e-5], [0, -1, 1])
    assert decided_by_all(card_of([0, 1, 2], class_weights=[1, 2, 5]), probabilities) == [
        1,
        1,
        1,
        2,
    ]


def test_a_forests_votes_decide_and_the_check_sees_another_threshold(tmp_path):
    x = rng.normal(size=N)
    table = as_table({"x": x, "y": (x + rng.normal(size=N) > 0).astype(int)})
    folder, model = exported(table, tmp_path, {"learner": "random_forest", "n_trees": 4})
    (found,) = answers(folder, table, "predict")
    votes = (4 * found["probabilities"][:, 1]).round(6)
    assert (votes == 2).sum() > 5
    for outputs in (found, model.predict(table), onnx_outputs(export_onnx(folder), {"x": x})):
        assert_array_equal(outputs["prediction"], votes > 2)
    other = dataclasses.replace(model, card=model.card.model_copy(update={"threshold": 0.1}))
    with checking_exports_in_this_process(), pytest.raises(ModelError, match="predict the class"):
        verify_export(folder, other, table)
