"""On Beam's multi-process runner the Evaluator finds what it does in this process."""

import pickle
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from tests.support.beam import TWO_PROCESSES, die_once
from tests.support.models import as_table, exported
from tests.support.shards import stored
from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.evaluation import thinning
from tfx_boost.evaluation.baselines import EarlierModel
from tfx_boost.evaluation.evaluator import evaluate
from tfx_boost.examples import shards
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.serving.stored_transform import load_transform
from tfx_boost.sharding.workers import IN_PROCESS, Workers


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    rng = np.random.default_rng(0)
    x, shop = rng.normal(size=30_000), rng.choice(list("abc"), 30_000)
    table = as_table(
        {"x": x, "shop": shop, "y": 1 * (rng.logistic(size=30_000) < x + (shop == "a"))}
    )
    folder, model = exported(table[:3000], tmp_path_factory.mktemp("model"))
    card = model.card.model_copy(update={"constant": [0.0]})
    return folder, replace(ServedModel.load(folder), card=card), table


def positive_and_deadly(marker, table):
    die_once(marker)
    return table["x"].to_numpy() > 0


@pytest.mark.usefixtures("warm")
def test_a_thinned_evaluation_is_the_same_though_a_worker_is_killed(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "batch_rows", lambda _: 1000)
    monkeypatch.setattr(thinning, "MOST_ROWS", 9000)
    _, model, table = trained
    baselines = {"serving": EarlierModel(model, partial(positive_and_deadly, tmp_path / "died"))}
    on_beam, here = (
        evaluate(
            model, baselines, stored(table, tmp_path / str(size), it, size), EvaluationSettings()
        )
        for it, size in [(Workers(TWO_PROCESSES), 7000), (IN_PROCESS, 30_000)]
    )
    assert on_beam == here
    assert here.blessed
    assert "weighted sample" in " ".join(here.notes)


def doubling(inputs):
    return {"twice": 2 * inputs["x"]}


def test_a_tensorflow_transform_travels_to_a_worker(trained, tmp_path):
    table, features = trained[2][:300], {"preprocessing_fn": f"{__name__}.doubling"}
    folder, model = exported(table, tmp_path, features=features)
    travelled = load_transform(shutil.copytree(folder, tmp_path / "download"))
    shutil.rmtree(tmp_path / "download")
    for _ in range(2):
        travelled = pickle.loads(pickle.dumps(travelled))
    assert np.array_equal(travelled(table), model.features(table))
