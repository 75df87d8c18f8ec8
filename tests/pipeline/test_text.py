import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, roc_auc_score

from tests.support.notes import noted
from tests.support.tables import run, save, write_config
from tfx_boost.export.requests import serialized_examples
from tfx_boost.serving.scoring import score_file
from tfx_boost.serving.served_model import ServedModel


def test_notes_are_learnt_served_explained_as_one_column_and_kept_by_a_warm_start(tmp_path):
    save(noted()[0], tmp_path / "data" / "1.csv")
    config = write_config(tmp_path, label="y")
    outcome = run(config)
    assert outcome.status == "pushed", outcome.reason
    model, (new, margins) = ServedModel.load(outcome.model), noted(seed=9)
    found = roc_auc_score(new.y, model.predict(pa.table(new))["margin"])
    assert found > roc_auc_score(new.y, margins) - 0.025
    assert "The texts that move it most" in next(tmp_path.rglob("report.html")).read_text()

    odd = ["", "NA", " REFUND\xa0", "e\u0301 退款 refund", "thanks " * 9000]
    rows = pd.concat([new[:20], new[:5].assign(notes=odd)]).drop(columns="y")
    summary = score_file(model, save(rows, tmp_path / "new.csv"), tmp_path / "s.csv", explain=True)
    scores = pd.read_csv(tmp_path / "s.csv")
    assert not summary.unseen
    assert list(scores.filter(like="shap_")) == ["shap_age", "shap_notes", "shap_base"]
    assert scores.shap_notes[22] > 0 > scores.shap_notes[24]
    signatures = tf.saved_model.load(outcome.model).signatures
    examples = serialized_examples(pa.Table.from_pandas(rows, preserve_index=False))
    for answer in (
        signatures["predict"](age=rows.age.astype(float), notes=tf.constant(rows.notes)),
        signatures["serving_default"](examples=tf.constant(examples)),
    ):
        assert_allclose(answer["margin"], scores.filter(like="shap_").sum(axis=1), atol=1e-6)

    save(noted(seed=1)[0], tmp_path / "data" / "2.csv")
    later = run(config, "retraining.warm_start=true", "trainer.learning_rate=0.05")
    assert later.status == "pushed", later.reason
    grown, table = ServedModel.load(later.model), pa.Table.from_pandas(new)
    assert grown.ensemble.n_trees == 2 * model.ensemble.n_trees
    assert_array_equal(grown.features(table), model.features(table))
    before, after = (log_loss(new.y, it.predict(table)["probabilities"]) for it in (model, grown))
    assert after < 1.01 * before


@pytest.mark.parametrize("split", [{}, {"time": ["day"]}])
def test_notes_of_noise_fool_neither_early_stopping_nor_the_evaluation(tmp_path, split):
    rows = noted(strength=0)[0].assign(day=np.arange(1500) % 100)
    save(rows, tmp_path / "data" / "1.csv")
    trainer = {"early_stopping": True, "max_depth": 3}
    outcome = run(write_config(tmp_path, label="y", trainer=trainer, split=split))
    new, margins = noted(3000, seed=9, strength=0)
    model = ServedModel.load(outcome.model)
    assert "notes" in model.card.inputs
    best = log_loss(new.y, 1 / (1 + np.exp(-margins)))
    assert (
        log_loss(new.y, model.predict(new.assign(day=50)).filter(like="probability_")) < 1.03 * best
    )
    assert outcome.metrics["log_loss"] > 0.93 * best
