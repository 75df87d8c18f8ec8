"""A SciPy matrix gives the model, predictions and SHAP values of its dense twin."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.trainer.samples import SQUARED, assert_same_model, cut, numbers
from tfx_boost import BoostedTreesClassifier, BoostedTreesRegressor
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.trainer.boosting.checkpoints import Checkpoints
from tfx_boost.trainer.preparation.rows import bin_rows
from tfx_boost.trainer.preparation.sparse_bins import SparseBins, Thinned
from tfx_boost.trainer.training import train


def table(n_rows=600, n_columns=70, density=0.04):
    """With negative values, gaps, stored zeros, an empty column and a full one."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density)
    X[:, 3], X[:, 4] = 0, rng.normal(5, 1, n_rows)
    X[:, 5] = rng.integers(4, size=n_rows) * (rng.random(n_rows) < 0.3)
    X[:, 6] = rng.choice([0, -2.5, 1e6], n_rows, p=[0.8, 0.1, 0.1])
    signal = X[:, :3].sum(axis=1) + X[:, -9:].sum(axis=1) + X[:, 4] + X[:, 5] % 2 + (X[:, 6] < 0)
    X[rng.random(X.shape) < 0.002] = np.nan
    rows = sparse.csr_matrix(X)
    rows.data[::50] = 0
    return rows, signal + 0.3 * rng.normal(size=n_rows)


def assert_twins(make, rows, *targets):
    ours, dense = (make().fit(X, *targets) for X in (rows, rows.toarray()))
    assert_same_model(ours.ensemble_, dense.ensemble_)
    assert len(ours.ensemble_.feature) > ours.ensemble_.n_trees
    assert_array_equal(ours.predict(rows), dense.predict(rows.toarray()))
    assert_array_equal(ours.shap_values(rows), dense.shap_values(rows.toarray()))


@pytest.mark.parametrize("density", [0.04, 0.5])
@pytest.mark.parametrize(
    "settings",
    [
        {"n_trees": None, "learning_rate": 0.5},
        {"max_leaves": 12, "row_subsample": 0.7, "column_subsample": 0.8, "objective": "huber"},
        {"growth": "layer", "monotone": {0: 1}, "objective": "quantile"},
        {"learner": "random_forest"},
        {"categorical_features": [5]},
        {"categorical_features": [5, 6]},
    ],
    ids=str,
)
def test_a_regressor_equals_its_dense_twin(density, settings):
    rows, y = table(density=density)
    assert_twins(lambda: BoostedTreesRegressor(**{"n_trees": 4} | settings), rows, y)


@pytest.mark.parametrize("multiclass", ["per_class", "full"])
def test_a_weighted_classifier_of_more_rows_than_the_bins_sample(multiclass):
    rows, y = table(70_000, 40, 0.02)
    settings = {"n_trees": 2, "max_depth": 4, "multiclass": multiclass, "n_threads": 3}
    targets = np.digitize(y, [5, 6]), np.arange(70_000) % 40
    assert_twins(lambda: BoostedTreesClassifier(**settings), rows.astype(np.float32), *targets)


def test_copies_and_a_column_of_many_categories():
    rows, y = table(400)
    rows = sparse.hstack([rows, np.arange(400)[:, None] % 300], "csr")[np.arange(1200) % 400]
    settings = {"early_stopping": True, "categorical_features": [70]}
    assert_twins(lambda: BoostedTreesRegressor(**settings), rows, np.tile(y, 3))


@pytest.mark.parametrize("kind", ["csc_matrix", "coo_matrix", "lil_matrix", "csr_array"])
@pytest.mark.parametrize("dtype", [bool, np.int8])
def test_every_format_and_type(kind, dtype):
    rows, y = table()
    rows = getattr(sparse, kind)((rows > 0).astype(dtype))
    assert_twins(lambda: BoostedTreesClassifier(n_trees=3), rows, y > 5.5)


def test_entries_in_one_cell_add_up_and_the_callers_matrix_stays_as_it_is():
    rng = np.random.default_rng(0)
    columns = rng.integers(60, size=1500)
    rows = sparse.csr_matrix((np.ones(1500), columns.copy(), np.arange(0, 1501, 5)), (300, 60))
    assert_twins(lambda: BoostedTreesRegressor(n_trees=3), rows, rows @ rng.normal(size=60))
    assert_array_equal(rows.indices, columns)


def test_a_warm_start_may_change_from_dense_to_sparse():
    rows, y = table()
    models = [BoostedTreesRegressor(n_trees=2, warm_start=True) for _ in range(2)]
    for model, later in zip(models, (rows, rows.toarray()), strict=True):
        model.fit(rows.toarray(), y).fit(later, y)
    assert_same_model(*(model.ensemble_ for model in models))
    with pytest.raises(DataError, match="69 features"):
        models[0].predict(rows[:, 1:])


def test_memory_follows_the_entries_and_not_the_cells():
    n_rows, n_columns, rng = 100_000, 3000, np.random.default_rng(0)
    cells = np.repeat(np.arange(n_rows), 3), rng.integers(n_columns, size=3 * n_rows)
    rows = sparse.csr_matrix((np.ones(3 * n_rows), cells))
    y = rows[:, 7].toarray()[:, 0]
    model = BoostedTreesRegressor(n_trees=2, max_depth=2, early_stopping=True, n_threads=1)
    model.fit(rows[:500], y[:500]).predict(rows[:5])  # Compiling takes memory too.
    tracemalloc.start()
    predicted = model.fit(rows, y).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_rows * n_columns / 4
    assert_array_equal(predicted > 0.1, y > 0)


def test_lightgbm_reads_an_absent_entry_as_zero_too():
    rows, y = table()
    ours, dense = (
        BoostedTreesRegressor(engine="lightgbm", n_trees=5, n_threads=1).fit(X, y).predict(rows)
        for X in (rows, rows.toarray())
    )
    assert_allclose(ours, dense)


@pytest.mark.parametrize("engine", ["xgboost", "sklearn"])
def test_the_other_engines_refuse(engine):
    with pytest.raises(ConfigError, match="does not take a sparse matrix"):
        BoostedTreesRegressor(engine=engine).fit(*table())


@pytest.mark.parametrize("n_full", [0, 100])
def test_thinning_a_pipelines_batches_changes_no_tree(n_full):
    X, y = table(n_columns=300)
    X = X.toarray()
    X[:n_full, 10:] += 1
    batches = cut(Batch(X, y), [100, 350])
    assert [sparse.issparse(it.features) for it in Thinned(batches)] == [not n_full, True, True]
    thinned, dense = (
        train(rows, numbers(300), SQUARED, TrainerSettings(n_trees=4)).ensemble
        for rows in (Thinned(batches), batches)
    )
    assert_same_model(thinned, dense)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_counting_rows_as_needed_gives_the_trees_of_counting_them_all(n_threads):
    rows, y = table(3000, 200, 0.08)
    weights = np.random.default_rng(1).lognormal(sigma=2, size=len(y))
    settings = {"n_trees": 5, "max_leaves": 20, "min_samples_leaf": 40, "n_threads": n_threads}
    assert_twins(lambda: BoostedTreesRegressor(**settings), rows, y, weights)


def test_folds_ordered_columns_and_checkpoints_fill_in_no_zeros(monkeypatch, tmp_path):
    rows, y = table(900)
    rows = sparse.hstack([rows, np.arange(900)[:, None] % 300], "csr")
    features, settings = [*numbers(70), Feature("many", 300)], TrainerSettings(n_trees=3)
    some = np.random.default_rng(0).integers(900, size=200)
    bins = bin_rows([Batch(rows, y)], features, 255, 1)
    assert_array_equal(bins.take(some).bins, np.asarray(bins.bins)[:, some])
    dense = train([Batch(rows.toarray(), y)], features, SQUARED, settings)

    monkeypatch.setattr(SparseBins, "__array__", lambda *_, **__: pytest.fail("Made dense."))
    assert len(bins.take(some)) == 200
    checkpoints = Checkpoints(tmp_path, seconds=0)
    ours = train([Batch(rows, y)], features, SQUARED, settings, checkpoints=checkpoints)
    assert_same_model(ours.ensemble, dense.ensemble)
