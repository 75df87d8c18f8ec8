"""The verdict on decay, with models that are trained in memory."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import KINDS, as_table, plan_of
from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.evaluation.evaluator import evaluate, measure
from tfx_boost.export.constant import constant_margins
from tfx_boost.monitoring.decay import check_decay
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.serving.targets import labelled_batch
from tfx_boost.trainer.training import train
from tfx_boost.transform.arrow_features import ArrowFeatures

SETTINGS = EvaluationSettings(slices=())
TASKS = {
    "binary": {},
    "classes": {},
    "weighted": {"weight": "w"},
    "squared": {},
    "poisson": {"objective": "poisson", "exposure": "w"},
    "ranking": {"objective": "lambdarank", "group": "q"},
}


def rows(task, n_rows, seed, signal=1.0, spread=1.0):
    rng = np.random.default_rng(seed)
    x, w = rng.normal(size=n_rows), rng.uniform(0.2, 2, n_rows)
    cause = signal * x + (1 - signal**2) ** 0.5 * rng.normal(size=n_rows)
    noisy = 2 * cause + rng.logistic(size=n_rows)
    y = {
        "classes": np.array(["a", "b", "c"])[np.digitize(noisy, [-1, 1.5])],
        "squared": spread * noisy,
        "poisson": rng.poisson(w * np.exp(cause)),
        "ranking": np.digitize(noisy, [0, 2, 4]),
    }.get(task, (noisy > 2).astype(int))
    extra = {"q": np.arange(n_rows) // 10} if task == "ranking" else {}
    return as_table({"x": x, "y": y, **extra} | ({"w": w} if "w" in TASKS[task].values() else {}))


@functools.cache
def pushed(task):
    table = rows(task, 4000, 0)
    plan = plan_of(table, **TASKS[task])
    card = ModelCard(
        inputs=plan.inputs | {it: KINDS[table[it].type] for it in [plan.targets.exposure] if it},
        sources=plan.sources,
        label_type=plan.label_type,
        classes=plan.classes,
        **plan.targets.columns,
    )
    transform = ArrowFeatures(plan)
    batch = labelled_batch(transform(table), table, card)
    settings = TrainerSettings(n_trees=15, max_depth=3, learning_rate=0.3)
    ensemble = train([batch], plan.features, plan.task, settings).ensemble
    card = card.model_copy(update={"constant": constant_margins([batch], ensemble)})
    model = ServedModel(replace(ensemble, offset_name=card.exposure), card, transform)
    return model, evaluate(model, {}, [rows(task, 2000, 1)], SETTINGS)


def verdict(task, live, look=1, units=lambda _: None):
    model, then = pushed(task)
    return check_decay(model, measure(model, {}, [live], SETTINGS, units), then, 0.05, look)


@pytest.mark.parametrize("task", TASKS)
@given(n_rows=st.integers(1, 3000), seed=st.integers(2, 10**6))
def test_untouched_rows_raise_no_alarm(task, n_rows, seed):
    assert verdict(task, rows(task, n_rows, seed)).status != "failed"


@pytest.mark.parametrize("task", TASKS)
def test_a_weakened_signal_is_decay(task):
    found = verdict(task, rows(task, 3000, 2, signal=0.6))
    assert found.status == "failed"
    assert "at the push" in found.message


def test_a_class_that_grows_is_no_decay_although_the_loss_rises():
    live = rows("binary", 8000, 2)
    is_kept = (live["y"].to_numpy() == 1) | (np.arange(len(live)) % 4 == 0)
    found = verdict("binary", live.filter(is_kept))
    assert found.status == "passed"
    assert "the classes have other shares" in found.message


def test_harder_rows_are_no_decay_if_a_constant_suffers_as_much():
    live = rows("squared", 8000, 2)
    model, _ = pushed("squared")
    residual = live["y"].to_numpy() - model.margins(live)[:, 0]
    live = live.filter((np.abs(live["x"].to_numpy()) > 0.7) & (np.abs(residual) > 0.8))
    found = verdict("squared", live)
    assert found.status == "passed"
    assert "a constant does worse" in found.message


def test_labels_of_one_class_cannot_judge():
    live = rows("binary", 3000, 2)
    assert verdict("binary", live.filter(live["y"].to_numpy() == 1)).status == "skipped"


def test_each_further_look_needs_more_evidence():
    def least_caught(look):
        signals = np.arange(1, 0.5, -0.02)
        lives = (rows("squared", 500, 2, signal) for signal in signals)
        return [verdict("squared", live, look).status for live in lives].index("failed")

    assert 0 < least_caught(1) < least_caught(300)


def test_copies_of_a_few_entities_are_not_more_evidence():
    few = rows("squared", 12, 5, signal=0.2)
    live = few.take(np.arange(6000) % 12)

    def units(table):
        return np.unique(table["x"].to_numpy(), return_inverse=True)[1]

    assert verdict("squared", live).status == "failed"
    assert verdict("squared", live, units=units).status == "passed"
