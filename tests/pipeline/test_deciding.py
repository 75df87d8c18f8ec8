import io
import json
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, recall_score

from tests.support.tables import QUICK, customers, run, save, write_config
from tfx_boost.components import trainer
from tfx_boost.errors import DataError
from tfx_boost.examples.folds import Folds
from tfx_boost.examples.reading import read_split
from tfx_boost.export.requests import serialized_examples
from tfx_boost.export.training_rows import open_shard
from tfx_boost.pipeline.display import plain_console, show_outcome
from tfx_boost.serving.served_model import ServedModel


def churners(n_rows=2500, seed=0):
    """About three in ten have left, and their class sorts first."""
    table = customers(n_rows, seed)
    has_left = (table.churn == "yes") & (np.random.default_rng(seed + 99).random(n_rows) < 0.6)
    return table.assign(churn=np.where(has_left, "Churned", "Stayed"))


FRESH = churners(20_000, 7)


def served(outcome):
    return ServedModel.load(outcome.model).predict(pa.table(FRESH))


def recall(outcome):
    return recall_score(FRESH.churn, served(outcome)["prediction"], pos_label="Churned")


def with_jobs(config, *overrides):
    """The outcome, and each training job with the rows that it was given."""
    with mock.patch.object(trainer, "run_job", wraps=trainer.run_job) as spy:
        outcome = run(config, *overrides)
    return outcome, [call.args[:2] for call in spy.call_args_list]


def features(rows):
    return np.concatenate([batch.features for batch in rows])


def test_decisions_move_and_the_probabilities_stay(tmp_path):
    save(churners(), tmp_path / "data" / "a.csv")
    config = write_config(tmp_path)
    plain, jobs = with_jobs(config)
    assert (plain.positive, plain.threshold, len(jobs)) == ("Churned", 0.5, 1)
    show_outcome(plain, plain_console(printed := io.StringIO()))
    assert "The positive class is 'Churned'" in printed.getvalue()

    weighted = run(config, "trainer.class_weight=balanced")
    assert weighted.threshold == pytest.approx((FRESH.churn == "Churned").mean(), abs=0.03)
    assert recall(weighted) > recall(plain) + 0.2

    chosen, jobs = with_jobs(config, "decision.min_recall=0.8")
    assert 0.8 <= recall(chosen) < 0.88
    for outcome in (weighted, chosen):
        assert_array_equal(served(outcome)["probabilities"], served(plain)["probabilities"])
    again = run(config, "decision.min_recall=0.8")
    assert (again.status, again.threshold) == ("no_new_data", chosen.threshold)

    job, fitted = jobs[1]
    shards, parts, counts = [], [], []
    for rank in range(3):
        worker = SimpleNamespace(
            rank=rank, size=3, before=lambda own: counts.append(own) or sum(counts[:-1])
        )
        shards.append(open_shard(worker, **job.arguments, **job.folders))
        parts.append(features(shards[-1]))
    assert_array_equal(np.concatenate(parts), features(fitted))
    assert [it.first_row for it in shards] == np.cumsum([0, *map(len, parts[:2])]).tolist()

    rows = FRESH[:500].drop(columns="churn").astype({"joined": str, "monthly spend (€)": "f4"})
    signature = tf.saved_model.load(chosen.model).signatures["serving_default"]
    answer = signature(tf.constant(serialized_examples(pa.Table.from_pandas(rows))))
    assert_array_equal(answer["prediction"].numpy().astype(str), served(chosen)["prediction"][:500])


def test_the_first_push_pins_the_positive_class_and_the_eval_rows_choose_nothing(tmp_path):
    save(churners(1200), tmp_path / "data" / "a.csv")
    save(churners(600, 1), tmp_path / "eval.csv")
    config = write_config(
        tmp_path, data={"path": "data", "eval_path": "eval.csv"}, decision={"maximize": "f1"}
    )
    first = run(config, "decision.positive=Stayed")
    save(churners(700, 2), tmp_path / "eval.csv")
    second = run(config)
    assert (second.status, second.positive) == ("pushed", "Stayed")
    assert second.threshold == first.threshold


def test_an_overfitted_model_is_calibrated_and_so_is_its_refit(tmp_path):
    save(churners(), tmp_path / "data" / "a.csv")
    deep = {"n_trees": 100, "max_depth": 8, "learning_rate": 0.5}
    config = write_config(tmp_path, trainer=deep, split={"time": "joined"})
    outcome, jobs = with_jobs(config)
    assert outcome.status == "pushed"
    rows = jobs[0][1]
    days = pa.concat_tables(read_split(rows.examples, "train"))["joined"].to_numpy()
    folds = Folds.of(rows.examples, rows.info)
    for job, fitted in jobs[1:3]:
        fold = job.arguments["fold"]
        assert days[folds.fitted(fold)].max() < days[folds.of_row == fold].min()
        assert_array_equal(features(fitted), features(rows)[folds.fitted(fold)])

    p, has_left = served(outcome)["probabilities"][:, 0], FRESH.churn == "Churned"
    assert p.mean() == pytest.approx(has_left.mean(), abs=0.03)
    assert log_loss(has_left, p) < log_loss(has_left, np.full(len(p), has_left.mean()))
    assert run(config, "decision.calibrate=false").status == "not_blessed"


def test_a_bias_that_shows_on_the_training_rows_needs_no_fold(tmp_path):
    pytest.importorskip("xgboost")
    save(churners(), tmp_path / "data" / "a.csv")
    biased = QUICK | {
        "max_depth": 2,
        "engine": "xgboost",
        "engine_options": {"scale_pos_weight": 0.2},
    }
    outcome, jobs = with_jobs(write_config(tmp_path, trainer=biased, split={"time": "joined"}))
    assert [job.arguments["splits"] for job, _ in jobs] == [["train"], ["train", "eval"]]
    mean = served(outcome)["probabilities"][:, 0].mean()
    assert_allclose(mean, (FRESH.churn == "Churned").mean(), atol=0.03)


def test_a_warm_start_chooses_on_rows_that_its_old_trees_never_saw(tmp_path):
    save(churners(1500), tmp_path / "data" / "a.csv")
    config = write_config(tmp_path, retraining={"warm_start": True}, decision={"min_recall": 0.8})
    first = run(config)
    save(churners(1000, 1), tmp_path / "data" / "b.csv")
    second = run(config, "evaluation.tolerance=1")
    n_new = second.rows["train"] - first.rows["train"]
    assert any(f"on {n_new:,} training rows" in note for note in second.notes)
    assert ServedModel.load(second.model).ensemble.n_trees == 40
    assert recall(second) > 0.78

    for name in ("a", "b"):  # The same rows under another name are not new.
        (tmp_path / "data" / f"{name}.csv").unlink()
    rows = pd.concat([churners(1500), churners(1000, 1)]).sample(frac=0.9, random_state=0)
    save(rows, tmp_path / "data" / "c.csv")
    third = run(config)
    assert any("too few rows are new" in note for note in third.notes)
    assert ServedModel.load(third.model).ensemble.n_trees == 20
    assert json.loads((Path(third.report).parent / "record.json").read_text())["threshold"]


def test_too_few_positive_rows_are_refused_before_training(tmp_path):
    table = churners(200).assign(churn=["Churned"] * 4 + ["Stayed"] * 196)
    save(table, tmp_path / "data" / "a.csv")
    with pytest.raises(DataError, match=r"needs 5 rows of each class.*decision\.threshold"):
        run(write_config(tmp_path, decision={"min_recall": 0.8}))
