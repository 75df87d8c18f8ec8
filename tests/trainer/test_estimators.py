import inspect
import multiprocessing
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.trainer.samples import grid_rows
from tfx_boost import BoostedTreesClassifier, BoostedTreesRegressor
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import ConfigError, DataError


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": np.where(rng.random(600) < 0.1, np.nan, rng.integers(18, 80, 600)),
            "town": rng.choice(np.array(["Oslo", "Bern", "Köln", None], object), 600),
            "noise": rng.normal(size=600),
        }
    )
    return frame, np.where((frame.age > 40) ^ frame.town.isin(["Bern", None]), "yes", "no")


def fit_and_predict(seed):
    rows = grid_rows(40_000, seed=seed)
    model = BoostedTreesRegressor(n_trees=3, n_threads=2).fit(rows.features, rows.label)
    return model.predict(rows.features).sum()


@parametrize_with_checks(
    [
        BoostedTreesClassifier(n_trees=20),
        BoostedTreesRegressor(learning_rate=0.5, max_depth=3, patience=2),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_estimators_take_every_setting_with_the_same_default():
    parameters = BoostedTreesClassifier().get_params() | BoostedTreesRegressor().get_params()
    for name, default in TrainerSettings():
        if name not in ("workers", "checkpoint_seconds"):
            assert parameters[name] == (None if default in ({}, []) else default)


def test_every_kind_of_table_gives_the_same_model(table):
    frame, labels = table
    expected = BoostedTreesClassifier(n_trees=20).fit(frame, labels)
    assert_array_equal(expected.predict(frame), labels)
    assert list(expected.feature_names_in_) == ["age", "town", "noise"]
    for same in (
        pa.Table.from_pandas(frame),
        frame.astype({"town": "category"}),
        frame.astype({"age": "Int64", "town": "string"}),
        frame.to_numpy(),
        frame.to_numpy().tolist(),
    ):
        model = BoostedTreesClassifier(n_trees=20).fit(same, pa.array(labels))
        assert_array_equal(model.predict_proba(same), expected.predict_proba(frame))
        assert_array_equal(expected.predict_proba(same), expected.predict_proba(frame))


def test_columns_are_matched_by_name_and_unseen_categories_are_missing(table):
    frame, labels = table
    model = pickle.loads(pickle.dumps(BoostedTreesClassifier(n_trees=5).fit(frame, labels)))
    reordered = frame.assign(town="Graz", extra=1).iloc[:, ::-1]
    assert_array_equal(model.predict_proba(reordered), model.predict_proba(frame.assign(town=None)))
    with pytest.raises(DataError, match="lacks the column 'age'"):
        model.predict(frame.drop(columns="age"))
    with pytest.raises(DataError, match="'age' held numbers"):
        model.predict(frame.assign(age="old"))


@pytest.mark.parametrize("values", [[0, 2, 5], [-1, 0.5, 1e9]])
def test_numbers_that_are_declared_categories_have_no_order(values):
    X, labels = np.c_[[*values, np.nan] * 30], [0, 1, 0, 2] * 30
    model = BoostedTreesRegressor(
        n_trees=60, max_depth=1, learning_rate=1, categorical_features=[0]
    )
    model.fit(X, labels)
    assert len(model.ensemble_.categories)
    unseen = [1, 7, -3, 0.25]
    assert_allclose(model.predict(np.c_[values + unseen]), [0, 1, 0, 2, 2, 2, 2], atol=1e-3)
    assert_array_equal(model.predict(pd.DataFrame(X)), model.predict(X))


def test_dates_that_are_declared_categories_are_recognised_again():
    frame = pd.DataFrame({"day": pd.Timestamp("2024-03-01") + pd.to_timedelta([0, 1, 2] * 30, "D")})
    model = BoostedTreesClassifier(n_trees=5, categorical_features=["day"])
    assert model.fit(frame, [0, 1, 0] * 30).score(frame, [0, 1, 0] * 30) == 1


def test_times_and_large_integers_keep_their_order():
    steps = np.arange(200) % 4
    for column in (pd.Timestamp("2024-03-01") + pd.to_timedelta(steps, "s"), 2**53 - steps):
        frame = pd.DataFrame({"column": column})
        assert BoostedTreesClassifier(n_trees=5).fit(frame, steps % 2).score(frame, steps % 2) == 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_shap_values_add_up_to_the_decision_function(table, n_classes):
    frame, labels = table
    labels = np.where((frame.age > 70) & (n_classes > 2), "old", labels)
    model = BoostedTreesClassifier(n_trees=10).fit(frame, labels)
    total = model.shap_values(frame).sum(axis=1) + model.expected_value_
    assert_allclose(total, model.decision_function(frame), atol=1e-9)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_.argmin() == 2


def test_pipelines_cross_validation_and_grid_search(table):
    pipeline = make_pipeline(FunctionTransformer(), BoostedTreesClassifier(n_trees=20))
    assert cross_val_score(pipeline, *table, scoring="roc_auc", cv=3).min() > 0.99
    search = GridSearchCV(BoostedTreesClassifier(n_trees=20), {"max_depth": np.array([1, 3])}, cv=2)
    assert search.fit(*table).best_params_ == {"max_depth": 3}


def test_a_warm_start_adds_trees_and_learns_a_new_category(table):
    frame, labels = table
    model = BoostedTreesClassifier(n_trees=10, warm_start=True).fit(frame, labels)
    model.set_params(n_trees=30).fit(frame.assign(town="Aachen"), ["yes"] * len(frame))
    assert model.ensemble_.n_trees == 40
    assert set(model.predict(frame.assign(town="Aachen"))) == {"yes"}


def test_exposure_scales_the_prediction():
    X, counts, exposure = np.zeros((4, 1)), [1, 1, 10, 10], [0.1, 0.1, 1, 1]
    model = BoostedTreesRegressor(objective="poisson").fit(X, counts, exposure=exposure)
    assert_allclose(model.predict(X, exposure=exposure), counts, rtol=1e-6)


def test_class_weights_go_by_label_and_constraints_by_position():
    X = np.c_[[0.0, 1] * 50]
    model = BoostedTreesClassifier(n_trees=5, class_weight={7: 3}, monotone=[-1])
    assert_allclose(model.fit(X, [2, 7] * 50).predict_proba(X)[:, 1], 0.75, atol=1e-6)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_trees": 0}, "n_trees=0: Input should be greater"),
        ({"growth": "depth", "max_leaves": 4}, "max_leaves needs growth 'leaf'"),
        ({"objective": "poison"}, "Did you mean 'poisson'"),
        ({"categorical_features": ["town"]}, "'town', no column"),
    ],
)
def test_a_wrong_parameter_is_named(parameters, message):
    with pytest.raises(ConfigError, match=message):
        BoostedTreesRegressor(**parameters).fit(np.eye(3), [1, 2, 3])


def test_fitting_works_in_threads_and_in_forked_workers():
    expected = [fit_and_predict(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(fit_and_predict, range(3))) == expected
    with multiprocessing.get_context("fork").Pool(2) as workers:
        assert workers.map_async(fit_and_predict, range(3)).get(timeout=60) == expected


def test_tensorflow_is_never_imported():
    script = (
        "import sys, tfx_boost; assert 'sklearn' not in sys.modules;"
        "tfx_boost.BoostedTreesRegressor(n_trees=1).fit([[0], [1]], [0, 1]).shap_values([[0]]);"
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("kind", [BoostedTreesClassifier, BoostedTreesRegressor])
def test_every_argument_is_in_its_docstring(kind):
    methods = ("fit", "predict", "predict_proba", "decision_function", "shap_values")
    for public in (kind, *(getattr(kind, name) for name in methods if hasattr(kind, name))):
        listed = re.findall(r"^(\w+)(?<!_) : ", inspect.getdoc(public), re.M)
        assert listed == [name for name in inspect.signature(public).parameters if name != "self"]


def test_estimators_pickled_by_0_2_0_open_and_score_the_same():
    """Each was stored with its rows, and with its own scores and SHAP values for them."""
    stored = Path(__file__).with_name("estimators-0.2.0.pickle").read_bytes()
    for model, columns, scores, contributions in pickle.loads(stored):
        frame = pd.DataFrame(columns)
        score = getattr(model, "predict_proba", model.predict)
        assert_allclose(score(frame), scores, rtol=1e-13)
        assert_allclose(model.shap_values(frame), contributions, atol=1e-13)
        assert model.get_params()["device"] == "cpu"
        n_trees = model.ensemble_.n_trees
        model.set_params(warm_start=True, n_trees=1).fit(frame, model.predict(frame))
        assert model.ensemble_.n_trees > n_trees


def test_pickles_name_only_modules_that_stay_where_they_are(table):
    """Users keep pickled estimators, which would not open if one of these moved."""
    pickled = pickle.dumps(BoostedTreesClassifier(n_trees=1).fit(*table), protocol=2)
    assert set(re.findall(rb"tfx_boost\.([\w.]+)\n", pickled)) == {
        *(b"config.trainer", b"model.batch", b"model.ensemble", b"model.task"),
        *(b"trainer.curve", b"trainer.estimators", b"trainer.frames"),
    }
