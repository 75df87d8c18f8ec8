from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics

from tests.trainer.samples import LOGISTIC, SOFTMAX, SQUARED, fit, grid_rows, margins, mixed_rows
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.model.batch import Batch
from tfx_boost.model.links import apply_link
from tfx_boost.model.task import Task
from tfx_boost.trainer.cluster import ALONE
from tfx_boost.trainer.losses.choice import choose_objective
from tfx_boost.trainer.losses.quantiles import leaf_quantiles
from tfx_boost.trainer.preparation.data import targets_of

PLAIN = {"n_trees": 10, "max_depth": 3, "min_samples_leaf": 1}


def squared(label, margin):
    return margin - label, np.ones_like(margin)


def softmax(label, margin):
    shares = apply_link("softmax", margin)
    return shares - np.eye(3)[label.astype(int)], shares * (1 - shares)


def misshapen(label, margin):
    return margin[:-1], margin


@pytest.mark.parametrize(
    ("task", "factor"),
    [
        (SQUARED, 2),
        (LOGISTIC, 1),
        (SOFTMAX, 1),
        *((Task(name), 2) for name in ("poisson", "tweedie", "gamma", "log_squared")),
    ],
)
def test_derivatives_are_those_of_the_loss(task, factor):
    rows = mixed_rows(200, task)
    loss = choose_objective(task, TrainerSettings(), targets_of(rows)).over(targets_of(rows))
    at = np.random.default_rng(0).normal(size=(task.n_outputs, 200))
    pairs = np.empty((task.n_outputs, 400), np.float32)
    loss.fill_gradients(at, pairs, 0, 200)
    for output, step in enumerate(1e-3 * np.eye(task.n_outputs)):
        below, here, above = (loss.values(at + n * step[:, None]) / factor for n in (-1, 0, 1))
        assert_allclose(pairs[output, 1::2], (above - below) / 2e-3, rtol=1e-4, atol=1e-5)
        assert_allclose(pairs[output, 0::2], (above + below - 2 * here) / 1e-6, rtol=1e-4)


@pytest.mark.parametrize(
    ("task", "metric"),
    [
        (SQUARED, metrics.mean_squared_error),
        (Task("absolute"), metrics.mean_absolute_error),
        (Task("quantile"), lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9)),
        (LOGISTIC, metrics.log_loss),
        (SOFTMAX, metrics.log_loss),
        (Task("poisson"), metrics.mean_poisson_deviance),
        (Task("tweedie"), lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.5)),
        (Task("gamma"), metrics.mean_gamma_deviance),
        (Task("log_squared"), lambda y, p: metrics.mean_squared_error(np.log(y), np.log(p))),
    ],
)
def test_the_curve_falls_and_ends_at_the_metric_of_scikit_learn(task, metric):
    rows = grid_rows(800, task)
    training = fit(rows, task, quantile=0.9, **PLAIN)
    predicted = apply_link(task.link, margins(training, rows).reshape(800, -1)).squeeze()
    assert training.curve.train[-1] == pytest.approx(metric(rows.label, predicted))
    assert (np.diff(training.curve.train) < 0).all()


@given(seed=st.integers(0, 1000), quantile=st.floats(0.01, 0.99), is_weighted=st.booleans())
def test_leaf_quantiles_equal_those_found_by_sorting(seed, quantile, is_weighted):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy(200).astype(np.float32).astype(float)
    leaves, repeats = rng.integers(0, 3, 200).astype(np.uint32), rng.integers(0, 4, 200)
    weight = repeats * 1.0 if is_weighted else None
    found = leaf_quantiles(values, leaves, 4, weight, quantile, ALONE)
    for leaf in range(3):
        own = np.repeat(values, (repeats if is_weighted else 1) * (leaves == leaf))
        around = [np.quantile(own, quantile + e, method="inverted_cdf") for e in (-1e-6, 1e-6)]
        assert found[leaf] in around
    assert found[3] == 0


@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_a_quantile_covers_its_share_of_new_rows_at_any_scale(quantile):
    rows, new = grid_rows(4000), grid_rows(4000, seed=1)
    rows = replace(rows, label=1e6 * rows.label)
    training = fit(rows, Task("quantile"), n_trees=60, max_depth=3, quantile=quantile)
    assert np.mean(1e6 * new.label < margins(training, new)) == pytest.approx(quantile, abs=0.025)
    assert training.ensemble.loss_parameters == {"quantile": quantile}


@pytest.mark.parametrize("objective", ["huber", "absolute"])
def test_robust_losses_ignore_wild_labels(objective):
    rows, new = grid_rows(3000), grid_rows(1000, seed=1)
    rows.label[::50] = 1e7
    training = fit(rows, Task(objective), n_trees=80, max_depth=4)
    assert np.mean(np.square(margins(training, new) - new.label)) < 1.3


def test_poisson_learns_the_rate_and_not_the_exposure():
    rng = np.random.default_rng(0)
    kind = rng.integers(0, 2, 20_000)
    exposure = np.where(kind, 0.1, 1) * rng.uniform(0.5, 2, 20_000)
    claims = rng.poisson(exposure * np.where(kind, 3, 1)) * 1.0
    rows = Batch(kind[:, None] * 1.0, claims, offset=np.log(exposure))
    rates = np.exp(margins(fit(rows, Task("poisson"), n_trees=80), Batch(np.c_[[0.0, 1]], None)))
    observed = [claims[kind == k].sum() / exposure[kind == k].sum() for k in (0, 1)]
    assert_allclose(rates, observed, rtol=2e-3)


def test_lambdarank_equals_lightgbm_though_queries_are_scattered():
    task = Task("lambdarank")
    rows = replace(grid_rows(1600, task), group=np.arange(1600) % 40 * 7)
    ours = fit(rows, task, n_trees=1, max_leaves=8, l2=1.0, min_samples_leaf=1)
    order = np.argsort(rows.group, kind="stable")
    theirs = lightgbm.LGBMRanker(
        n_estimators=1, num_leaves=8, reg_lambda=1.0, min_child_samples=0, n_jobs=1, verbose=-1
    ).fit(rows.features[order], rows.label[order], group=[40] * 40)
    assert_allclose(margins(ours, rows), theirs.predict(rows.features), atol=1e-4)

    longer = fit(rows, task, n_trees=10)
    gains, scores = (a[order].reshape(40, 40) for a in (2**rows.label - 1, margins(longer, rows)))
    ndcg = metrics.ndcg_score(gains, scores - 1e-12 * np.arange(40), k=10)
    assert longer.curve.train[-1] == pytest.approx(1 - ndcg)
    assert longer.curve.train[-1] < longer.curve.train[0]


@pytest.mark.parametrize(("task", "name"), [(SQUARED, "squared"), (SOFTMAX, "softmax")])
def test_a_custom_loss_by_import_path_equals_the_built_in_one(task, name):
    rows = replace(grid_rows(600, task), weight=np.linspace(1, 3, 600))
    settings = {**PLAIN, "n_trees": 200, "learning_rate": 0.5, "early_stopping": True}
    custom = fit(rows, task, loss=f"tests.trainer.test_losses.{name}", **settings)
    built_in = fit(rows, task, **settings)
    assert custom.curve.best_round == built_in.curve.best_round < 100
    assert_allclose(margins(custom, rows), margins(built_in, rows), atol=1e-5)


def test_balanced_classes_equal_the_same_row_weights():
    rows = grid_rows(600, SOFTMAX)
    factors = len(rows) / 3 / np.bincount(rows.label.astype(int))
    expected = margins(
        fit(replace(rows, weight=factors[rows.label.astype(int)]), SOFTMAX, **PLAIN), rows
    )
    for class_weight in ("balanced", dict(zip("abc", factors, strict=True))):
        training = fit(rows, SOFTMAX, class_weight=class_weight, classes="abc", **PLAIN)
        assert_allclose(margins(training, rows), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("task", "change", "settings", "error", "message"),
    [
        (SQUARED, {"label": [1, np.nan]}, {}, DataError, "finite"),
        (SQUARED, {"label": [1e200, -1e200]}, {}, DataError, "rescale labels"),
        (LOGISTIC, {"label": [0, 2]}, {}, DataError, "from 0 to 1"),
        (Task("poisson"), {"label": [1, -3]}, {}, DataError, "such as -3"),
        (Task("gamma"), {}, {}, DataError, "above 0 .* such as 0"),
        (Task("log_squared"), {"label": [1, -3]}, {}, DataError, "above 0 .* such as -3"),
        (Task("poisson"), {"offset": [0, -np.inf]}, {}, DataError, "Exposures"),
        (SQUARED, {"weight": [1e-300, 1e-320]}, {}, DataError, "too small to train with"),
        (Task("quantile"), {"label": [0, 1e40]}, {}, DataError, "below 1e38"),
        (SQUARED, {"weight": [1, -1]}, {}, DataError, "Weights must be 0 or more"),
        (SQUARED, {"weight": [0, 0]}, {}, DataError, "weight of zero"),
        (Task("lambdarank"), {}, {}, ConfigError, "needs a group"),
        (SQUARED, {}, {"class_weight": "balanced"}, ConfigError, "for classifiers"),
        (LOGISTIC, {}, {"class_weight": {"yes": 2}}, ConfigError, "'yes', no class"),
        (SQUARED, {}, {"loss": "no.such"}, ConfigError, "Cannot import"),
        (SQUARED, {}, {"loss": "numpy.add"}, ConfigError, "must return two arrays"),
        (SQUARED, {}, {"loss": "tests.trainer.test_losses.misshapen"}, ConfigError, "shape"),
        (Task("poisson"), {}, {"learner": "random_forest"}, ConfigError, "cannot fit"),
    ],
)
def test_bad_input_is_named(task, change, settings, error, message):
    arrays = {name: np.array(values, float) for name, values in {"label": [0, 1], **change}.items()}
    with pytest.raises(error, match=message):
        fit(Batch(np.eye(2), **arrays), task, n_trees=1, **settings)
