"""Other libraries behind the Trainer. The library's own predictions are the right answer."""

import dataclasses
from typing import get_args

import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

from tfx_boost.config.trainer import Objective, TrainerSettings
from tfx_boost.errors import ConfigError, DataError, ModelError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.links import apply_link
from tfx_boost.model.prediction import predict_margins
from tfx_boost.model.task import Task
from tfx_boost.model.tree_shap import tree_shap
from tfx_boost.trainer.engines import with_lightgbm, with_xgboost
from tfx_boost.trainer.engines.conversion import float32_boundary
from tfx_boost.trainer.engines.fitting import run_engine
from tfx_boost.trainer.engines.from_lightgbm import from_lightgbm
from tfx_boost.trainer.engines.from_xgboost import from_xgboost
from tfx_boost.trainer.engines.job import EngineJob
from tfx_boost.trainer.losses.choice import choose_objective
from tfx_boost.trainer.preparation.data import targets_of
from tfx_boost.trainer.resolved_settings import resolve
from tfx_boost.trainer.training import train

ENGINES = ["xgboost", "lightgbm", "sklearn"]
NUMBERS = tuple(Feature(name) for name in ("gaps", "rounded", "waves", "large"))
FEATURES = (*NUMBERS, Feature("few", 3), Feature("many", 40))


def task_of(objective):
    return Task(objective, {"logistic": 2, "softmax": 3}.get(objective, 0))


def table(objective, seed=0, n_rows=400, features=FEATURES):
    rng = np.random.default_rng(seed)
    X = np.column_stack(
        [
            rng.normal(size=n_rows),
            rng.normal(size=n_rows).round(1),
            np.sin(2 * np.pi * rng.integers(7, size=n_rows) / 7),
            12345.6789 + rng.integers(9, size=n_rows) / 1000,
            rng.integers(3, size=n_rows),
            rng.integers(35, size=n_rows) % rng.integers(5, 35),
        ]
    )
    signal = X[:, :3].sum(axis=1) + 200 * (X[:, 3] - 12345.683) + X[:, 4] % 2 + X[:, 5] % 3 - 1
    for column in (0, 5):
        gaps = rng.random(n_rows) < 0.15
        X[gaps, column], signal[gaps] = np.nan, signal[gaps] + rng.normal(scale=2)
    signal += rng.normal(size=n_rows)
    label = {
        "logistic": signal > 2,
        "softmax": np.digitize(signal, [-1, 2]),
        "lambdarank": np.digitize(signal, [0, 2]),
        "poisson": rng.poisson(100 * np.exp(signal / 3)),
        "tweedie": signal.clip(min=0),
        "gamma": np.exp(signal / 3),
    }.get(objective, signal + 50)
    group = rng.integers(n_rows // 10, size=n_rows) * 10**12 if objective == "lambdarank" else None
    return Batch(X[:, : len(features)], label.astype(float), group=group)


def fitted(rows, objective, features=FEATURES, **values):
    values = {"n_trees": 5, "n_threads": 1} | values
    return train([rows], features, task_of(objective), TrainerSettings(**values))


def probes(ensemble, rows, seed):
    """Training rows, moved on to thresholds and beside them, with gaps and rare codes."""
    rng = np.random.default_rng(seed)
    X = np.tile(rows.features, (3, 1))
    for index, feature in enumerate(ensemble.features):
        values = np.arange(feature.n_categories, dtype=float)
        if not feature.n_categories:
            on = np.append(ensemble.threshold[ensemble.feature == index], 0).clip(-1e30, 1e30)
            near = [on, on.astype(np.float32)]
            near += [np.nextafter(x, x.dtype.type(to)) for x in near for to in (-np.inf, np.inf)]
            values = np.concatenate(near)
        moved = rng.random(len(X))
        X[:, index] = np.where(moved < 0.6, rng.choice(values, len(X)), X[:, index])
        X[moved < 0.1, index] = np.nan
    return X


def assert_converts_exactly(rows, objective, seed=0, features=FEATURES, **values):
    task, given = task_of(objective), TrainerSettings(n_trees=4, n_threads=1, seed=seed, **values)
    function = choose_objective(task, given, targets_of(rows))
    resolved = resolve(given, task, len(rows), len(features))
    converted = run_engine(EngineJob(rows, None, features, function, resolved))
    X = probes(converted.ensemble, rows, seed)
    ours = predict_margins(converted.ensemble, X)
    tolerance = 2e-6 if values["engine"] == "xgboost" else 1e-12
    assert_allclose(ours, converted.own_margins(X).reshape(ours.shape), tolerance, tolerance)
    return converted.ensemble


@pytest.mark.parametrize(
    ("engine", "objective"),
    [
        (engine, objective)
        for engine in ENGINES
        for objective in get_args(Objective)
        if engine != "sklearn" or objective not in ("poisson", "tweedie", "gamma", "lambdarank")
    ],
)
@settings(max_examples=5)
@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from([{}, {"max_leaves": 9}, {"max_depth": 1}, {"row_subsample": 0.7}]),
    center_bias=st.booleans(),
    is_weighted=st.booleans(),
)
def test_margins_equal_the_librarys_on_thresholds_gaps_and_categories(
    engine, objective, seed, shape, center_bias, is_weighted
):
    rows = table(objective, seed)
    if is_weighted and objective != "lambdarank":
        rows = dataclasses.replace(rows, weight=np.random.default_rng(seed).lognormal(size=400))
    assert_converts_exactly(rows, objective, seed, engine=engine, center_bias=center_bias, **shape)


@pytest.mark.parametrize(
    ("objective", "values"),
    [
        ("squared", {"engine": "sklearn", "learner": "random_forest"}),
        ("logistic", {"engine": "sklearn", "learner": "random_forest"}),
        ("softmax", {"engine": "sklearn", "learner": "random_forest", "row_subsample": 0.5}),
        ("poisson", {"engine": "xgboost", "engine_options": {"base_score": 3000}}),
        ("logistic", {"engine": "xgboost", "engine_options": {"base_score": 0.1}}),
        ("softmax", {"engine": "xgboost", "engine_options": {"num_parallel_tree": 2}}),
        ("logistic", {"engine": "lightgbm", "engine_options": {"is_unbalance": True}}),
        ("squared", {"engine": "lightgbm", "engine_options": {"use_missing": False}}),
        ("squared", {"engine": "lightgbm", "min_samples_leaf": 1000}),
        ("squared", {"engine": "xgboost", "min_child_weight": 1000}),
    ],
)
def test_forests_intercepts_and_stumps_convert_exactly(objective, values):
    assert_converts_exactly(table(objective), objective, **values)


@pytest.mark.parametrize(
    ("objective", "values"),
    [
        ("softmax", {"multiclass": "diagonal"}),
        ("squared", {"min_loss_reduction": 30, "engine_options": {"tree_method": "exact"}}),
    ],
)
def test_xgboosts_vector_leaves_and_pruned_trees_convert_exactly(objective, values):
    rows = table(objective, features=NUMBERS)
    assert_converts_exactly(rows, objective, features=NUMBERS, engine="xgboost", **values)


@pytest.mark.parametrize("engine", ENGINES)
def test_thousands_of_categories_convert_exactly(engine):
    ensemble = assert_converts_exactly(
        table("squared"), "squared", features=(*FEATURES[:5], Feature("many", 3000)), engine=engine
    )
    assert len(ensemble.categories)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("n_classes", [3, 4])
def test_a_class_that_training_lacks_keeps_its_place(engine, n_classes):
    rows = table("softmax")
    label = rows.label + 1 if n_classes == 4 else rows.label.clip(min=1)
    given = TrainerSettings(engine=engine, n_trees=20, n_threads=1)
    model = train([Batch(rows.features, label)], FEATURES, Task("softmax", n_classes), given)
    predicted = predict_margins(model.ensemble, rows.features).argmax(axis=1)
    assert np.mean(predicted == label) > 0.8


@settings(max_examples=200)
@given(st.floats(-1e38, 1e38), st.booleans())
def test_the_float32_boundary_is_the_last_float64_that_goes_left(threshold, inclusive):
    (last,) = float32_boundary(np.array([threshold]), inclusive=inclusive)
    rounded = [float(np.float32(value)) for value in (last, np.nextafter(last, np.inf))]
    assert [x <= threshold if inclusive else x < threshold for x in rounded] == [True, False]


@pytest.mark.parametrize("objective", ["logistic", "softmax", "poisson", "tweedie", "gamma"])
def test_predictions_and_shap_equal_those_of_models_trained_without_us(objective):
    rows, task = table(objective), task_of(objective)
    X, classes = rows.features, {"num_class": task.n_outputs}
    data = xgboost.DMatrix(X, rows.label, feature_types=list("qqqqcc"), enable_categorical=True)
    name = with_xgboost._OBJECTIVES[objective]
    first = xgboost.train({"objective": name, "nthread": 1} | classes, data, 4)
    name = {"logistic": "binary", "softmax": "multiclass"}.get(objective, objective)
    second = lightgbm.train(
        {"objective": name, "verbose": -1, "num_threads": 1, "min_data_per_group": 5} | classes,
        lightgbm.Dataset(X, rows.label, categorical_feature=[4, 5]),
        4,
    )
    text, zeros = second.model_to_string(), np.zeros(task.n_outputs)
    for ensemble, predictions, contributions in [
        (
            from_xgboost(first, FEATURES, task),
            first.predict(data),
            first.predict(data, pred_contribs=True),
        ),
        (
            from_lightgbm(text, FEATURES, task, zeros),
            second.predict(X),
            second.predict(X, pred_contrib=True),
        ),
    ]:
        ours = apply_link(task.link, predict_margins(ensemble, X))[:, -task.n_outputs :]
        assert_allclose(ours.squeeze(), predictions, rtol=1e-5)
        theirs = contributions.reshape(len(X), task.n_outputs, -1).transpose(0, 2, 1)
        values, base = tree_shap(ensemble, X)
        assert_allclose(values, theirs[:, :-1], atol=1e-5)
        assert_allclose(base, theirs[0, -1], atol=1e-5)


@pytest.mark.parametrize(
    ("learner", "peer"),
    [("boosting", GradientBoostingClassifier), ("random_forest", RandomForestClassifier)],
)
def test_scikit_learn_gives_the_probabilities_that_it_gives_without_us(learner, peer):
    rows = table("softmax")
    X, shape = rows.features[:, 1:4], {"max_depth": 3, "min_samples_leaf": 4}
    rate = {"learning_rate": 0.2} if learner == "boosting" else {}
    model = fitted(
        Batch(X, rows.label), "softmax", NUMBERS[1:], engine="sklearn", learner=learner,
        row_subsample=1, node_column_subsample=1, **shape, **rate,
    ).ensemble  # fmt: skip
    own = peer(n_estimators=5, max_features=1.0, random_state=0, **shape, **rate).fit(X, rows.label)
    assert_allclose(apply_link(model.link, predict_margins(model, X)), own.predict_proba(X))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("objective", ["squared", "logistic", "softmax"])
def test_early_stopping_cuts_the_model_at_its_best_round(engine, objective):
    rows = dataclasses.replace(table(objective), position=np.linspace(0, 1, 400, endpoint=False))
    rounds = []
    given = TrainerSettings(
        engine=engine, learning_rate=0.5, patience=4, validation_share=0.249, n_threads=1
    )
    task = task_of(objective)
    result = train([rows], FEATURES, task, given, on_round=lambda done, _: rounds.append(done))
    curve = result.curve
    assert curve.best_round == np.argmin(curve.validation) + 1 == rounds[-1] - 4
    assert result.ensemble.n_trees == curve.best_round * task.n_outputs

    held_out = rows.take(np.arange(301, 400))
    loss = choose_objective(task, given, targets_of(rows)).over(targets_of(held_out))
    margins = predict_margins(result.ensemble, held_out.features)
    assert loss.values(margins.T.copy()).mean() == pytest.approx(min(curve.validation), rel=1e-4)


@pytest.mark.parametrize("engine", ENGINES[:2])
def test_exposure_is_learnt_as_an_offset(engine):
    rng = np.random.default_rng(0)
    risky, exposure = rng.integers(2, size=(4000, 1)), rng.uniform(0.1, 1, 4000)
    exposure *= 1 + 9 * risky[:, 0]
    counts = rng.poisson(exposure * (5 + 5 * risky[:, 0]))
    rows = Batch(risky.astype(float), counts.astype(float), offset=np.log(exposure))
    model = fitted(rows, "poisson", NUMBERS[:1], engine=engine, n_trees=40, learning_rate=0.5)
    assert_allclose(np.exp(predict_margins(model.ensemble, [[0], [1]])), [[5], [10]], rtol=0.04)


@pytest.mark.parametrize("engine", ENGINES)
def test_weights_count(engine):
    rows = Batch(np.zeros((40, 1)), np.tile([0.0, 10.0], 20), weight=np.tile([1.0, 3.0], 20))
    model = fitted(rows, "squared", NUMBERS[:1], engine=engine)
    assert_allclose(predict_margins(model.ensemble, [[0]]), 7.5, rtol=1e-6)


@pytest.mark.parametrize("engine", ENGINES[:2])
def test_ranking_looks_only_within_queries_whose_rows_are_scattered(engine):
    rng = np.random.default_rng(0)
    query, is_better = rng.integers(40, size=800), rng.integers(2, size=800)
    # Across queries the feature falls with the label, and within each it rises.
    rows = Batch(
        (is_better - 2.0 * (query % 3))[:, None], is_better + 2.0 * (query % 3), group=query
    )
    model = fitted(rows, "lambdarank", NUMBERS[:1], engine=engine, n_trees=20)
    scores = predict_margins(model.ensemble, np.arange(-4.0, 2)[:, None]).reshape(3, 2)
    assert (scores[:, 1] > scores[:, 0]).all()


@pytest.mark.parametrize("engine", ENGINES[:2])
def test_monotone_constraints_map_across(engine):
    rows = table("squared")
    model = fitted(rows, "squared", engine=engine, monotone={"rounded": -1}).ensemble
    higher = rows.features + np.eye(6)[1]
    assert (predict_margins(model, higher) <= predict_margins(model, rows.features) + 1e-6).all()
    with pytest.raises(ConfigError, match="rounded"):
        fitted(rows, "squared", engine=engine, monotone={"rounder": -1})


def test_lightgbms_private_list_of_aliases_is_where_we_read_it():
    main = with_lightgbm._main_names()
    assert (main["reg_lambda"], main["lambda_l2"]) == ("lambda_l2", "lambda_l2")
    assert set(main.values()) >= with_lightgbm._REFUSED


@pytest.mark.parametrize("engine", ENGINES[:2])
def test_an_option_under_an_alias_overrides_the_shared_setting(engine):
    rows = table("squared")
    shared = fitted(rows, "squared", engine=engine, l2=50)
    passed = fitted(rows, "squared", engine=engine, l2=1, engine_options={"reg_lambda": 50})
    assert_array_equal(passed.ensemble.value, shared.ensemble.value)


@pytest.mark.parametrize(
    ("engine", "values", "named"),
    [
        ("xgboost", {"growth": "layer"}, "growth='layer'"),
        ("xgboost", {"min_samples_leaf": 3}, "min_samples_leaf"),
        ("xgboost", {"engine_options": {"booster": "gblinear"}}, "booster"),
        ("xgboost", {"engine_options": {"max_dept": 2}}, "Did you mean 'max_depth'"),
        ("xgboost", {"engine_options": {"subsample": 7}}, "subsample"),
        ("lightgbm", {"learner": "random_forest"}, "learner"),
        ("lightgbm", {"multiclass": "full"}, "multiclass"),
        ("lightgbm", {"engine_options": {"zero_as_missing": True}}, "zero_as_missing"),
        ("lightgbm", {"engine_options": {"linear_trees": True}}, "linear_trees"),
        ("lightgbm", {"engine_options": {"cat_smoot": 1}}, "Did you mean 'cat_smooth'"),
        ("lightgbm", {"engine_options": {"num_leaves": 1}}, "num_leaves"),
        ("sklearn", {"l2": 1}, "l2"),
        ("sklearn", {"engine_options": {"init": "zero"}}, "init"),
        ("sklearn", {"engine_options": {"ccp_alpha": -1}}, "ccp_alpha"),
    ],
)
def test_what_an_engine_cannot_do_is_refused_by_name(engine, values, named):
    with pytest.raises(ConfigError, match=named):
        fitted(table("squared"), "squared", engine=engine, **values)


def test_rows_that_an_engine_cannot_take_are_refused_by_name():
    with pytest.raises(ConfigError, match="poisson"):
        fitted(table("poisson"), "poisson", engine="sklearn")
    rows = dataclasses.replace(table("lambdarank"), weight=np.arange(1.0, 401))
    with pytest.raises(DataError, match="one weight for each query"):
        fitted(rows, "lambdarank", engine="xgboost")
    rows = table("squared")
    rows.features[3, 2] = -np.inf
    with pytest.raises(DataError, match="waves"):
        fitted(rows, "squared", engine="xgboost")


def test_a_conversion_that_differs_from_the_library_is_refused(monkeypatch):
    def shifted(*arguments):
        ensemble = from_xgboost(*arguments)
        return dataclasses.replace(ensemble, threshold=ensemble.threshold + 0.1)

    monkeypatch.setattr(with_xgboost, "from_xgboost", shifted)
    with pytest.raises(ModelError, match="cannot be converted exactly"):
        fitted(table("squared"), "squared", engine="xgboost")
