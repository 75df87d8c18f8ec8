"""The settings that the docs describe, each through a config and a whole run.

A run takes seconds, so each tries several settings that do not disturb one another.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from tests.support.tables import QUICK, run, save, write_config
from tfx_boost.analysis.explanation_files import load_explanation, read_summary
from tfx_boost.components.events import Listener
from tfx_boost.serving.scoring import score_file

OWN_CODE = """
import numpy as np

def asymmetric(label, margin):
    factor = np.where(margin < label, 9.0, 1.0)
    return factor * (margin - label), factor

def of_label(label, probabilities):
    return probabilities[np.arange(len(label)), label].mean()
"""


def policies(n_rows, seed):
    """Only `age` and `plan` matter, to any of the labels."""
    rng = np.random.default_rng(seed)
    age, plan = rng.integers(18, 80, n_rows), rng.choice(["basic", "plus", "pro"], n_rows)
    risk = (age - 50) / 15 + (plan == "pro")
    noisy, years = risk + rng.normal(0, 0.5, n_rows), rng.uniform(0.2, 2, n_rows).round(2)
    return pd.DataFrame(
        {
            "age": age,
            "plan": plan,
            "noise": rng.normal(size=n_rows).round(3),
            "years": years,
            "query": np.arange(n_rows) // 10 + 1000 * seed,
            "cost": noisy.round(3),
            "claims": rng.poisson(np.exp(risk / 2) * years),
            "price": (1000 * np.exp(noisy)).round(2),
            "grade": np.digitize(noisy, [-0.5, 1]),
            "churn": np.where(noisy > 0, "yes", "no"),
        }
    )


def configured(folder, label, trainer, **settings):
    save(policies(1000, 0), folder / "train.csv")
    save(policies(400, 1), folder / "eval.csv")
    return write_config(
        folder,
        data={"path": "train.csv", "eval_path": "eval.csv"},
        label=label,
        features={"include": ["age", "plan", "noise"]},
        trainer=trainer,
        **settings,
    )


def predicted(outcome, rows, folder):
    """The rows beside what the pushed version makes of them."""
    assert outcome.status == "pushed", outcome.reason
    score_file(outcome.model, save(rows, folder / "rows.csv"), folder / "scores.csv", explain=True)
    return rows.join(pd.read_csv(folder / "scores.csv"))


def ndcg(rows):
    queries = [query for _, query in rows.groupby("query") if query.grade.any()]
    return np.mean([sk.ndcg_score([2**it.grade - 1], [it.prediction]) for it in queries])


MEASURES = {
    "mae": lambda rows: sk.mean_absolute_error(rows.cost, rows.prediction),
    "pinball": lambda rows: sk.mean_pinball_loss(rows.cost, rows.prediction, alpha=0.9),
    "poisson_deviance": lambda rows: sk.mean_poisson_deviance(rows.claims, rows.prediction),
    "gamma_deviance": lambda rows: sk.mean_gamma_deviance(rows.price, rows.prediction),
    "log_rmse": lambda rows: np.sqrt(np.mean(np.log(rows.price / rows.prediction) ** 2)),
    "auc": lambda rows: sk.roc_auc_score(rows.churn, rows.probability_yes),
    "ndcg": ndcg,
}
LAYERS = QUICK | {"growth": "layer", "batch_size": 400, "pruning": "post"}
FOREST = {"learner": "random_forest", "n_trees": 10, "max_depth": 5}


@pytest.mark.parametrize(
    ("label", "trainer", "settings", "metric", "reach"),
    [
        ("cost", QUICK | {"engine": "sklearn"}, {"objective": "absolute"}, "mae", (0.3, 0.5)),
        ("cost", LAYERS, {"objective": "huber"}, "mae", (0.3, 0.5)),
        ("cost", QUICK | {"quantile": 0.9}, {"objective": "quantile"}, "pinball", (0.07, 0.12)),
        (
            "claims",
            QUICK | {"engine": "xgboost"},
            {"exposure": "years"},
            "poisson_deviance",
            (0.9, 1.3),
        ),
        (
            "grade",
            QUICK | {"engine": "lightgbm"},
            {"objective": "lambdarank", "group": "query"},
            "ndcg",
            (0.95, 1),
        ),
        ("churn", FOREST, {}, "auc", (0.93, 1)),
        ("price", QUICK, {"objective": "gamma"}, "gamma_deviance", (0.2, 0.35)),
        (
            "price",
            QUICK | {"engine": "xgboost"},
            {"objective": "log_squared"},
            "log_rmse",
            (0.45, 0.6),
        ),
    ],
    ids=[
        "absolute-sklearn",
        "huber-layers",
        "quantile",
        "counts-xgboost",
        "rank-lightgbm",
        "forest",
        "gamma",
        "logs-xgboost",
    ],
)
def test_the_reported_metric_is_that_of_the_pushed_models_predictions(
    tmp_path, label, trainer, settings, metric, reach
):
    outcome = run(configured(tmp_path, label, trainer, **settings))
    rows = predicted(outcome, policies(400, 1), tmp_path)
    assert outcome.metrics[metric] == pytest.approx(MEASURES[metric](rows), rel=1e-5)
    assert reach[0] < outcome.metrics[metric] < reach[1]
    assert rows.filter(like="shap_").sum(axis=1).tolist() == pytest.approx(rows.margin, abs=1e-6)


def test_a_loss_of_ones_own_with_a_monotone_column(tmp_path):
    (tmp_path / "own_loss.py").write_text(OWN_CODE)
    trainer = QUICK | {"loss": "own_loss.asymmetric", "monotone": {"noise": -1}}
    outcome = run(configured(tmp_path, "cost", trainer))
    rows = predicted(outcome, policies(400, 1), tmp_path)
    assert (rows.prediction > rows.cost).mean() > 0.7
    sweep = policies(50, 1).assign(age=40, plan="pro", noise=np.linspace(-3, 3, 50))
    assert predicted(outcome, sweep, tmp_path).prediction.is_monotonic_decreasing


def test_own_metrics_slices_and_every_kind_of_explanation(tmp_path):
    (tmp_path / "own_metric.py").write_text(OWN_CODE)
    functions = {"of_label": "own_metric.of_label", "entropy": "sklearn.metrics.log_loss"}
    evaluation = {
        "custom_metrics": {
            name: {"function": function, "higher_is_better": name == "of_label"}
            for name, function in functions.items()
        },
        "slices": ["age"],  # Nobody old has the lowest grade.
        "gates": [{"metric": "of_label", "min": 0.5, "slice": "plan"}],
    }
    methods = ["directional", "permutation", "kernel", "lime"]
    explain = {"methods": methods, "black_box_rows": 5, "black_box_samples": 200}
    trainer = QUICK | {"class_weight": "balanced"}
    outcome = run(configured(tmp_path, "grade", trainer, evaluation=evaluation, explain=explain))
    rows = predicted(outcome, policies(400, 1), tmp_path)
    assert outcome.metrics["entropy"] == pytest.approx(outcome.metrics["log_loss"])

    entry = Path(outcome.report).parent
    slices = json.loads((entry / "evaluation.json").read_bytes())["slices"]
    (pro,) = (part for part in slices if part["key"] == {"plan": "pro"})
    of_label = rows.filter(like="probability_").to_numpy()[rows.index, rows.grade]
    assert pro["scores"]["of_label"]["value"] == pytest.approx(of_label[rows.plan == "pro"].mean())

    explanations = entry / "explanations"
    summary = read_summary(explanations)
    assert max(summary.permutation, key=summary.permutation.get) == "age"
    assert summary.permutation_metric == "log_loss"
    for method in ("directional", "kernel", "lime"):
        found = load_explanation(explanations, method)
        assert found.feature_names[np.abs(found.values).sum(axis=(0, 2)).argmax()] == "age"


def test_an_interrupted_search_resumes_and_its_schema_can_be_tightened(tmp_path, monkeypatch):
    config, done = configured(tmp_path, "churn", QUICK, tuner={"trials": 4, "folds": 2}), []

    def interrupt_once(_, n_done, total):
        if total == 4:
            done.append(n_done)
            if done == [1, 2]:
                raise KeyboardInterrupt

    monkeypatch.setattr(Listener, "progressed", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        run(config)
    outcome = run(config)
    assert (outcome.status, done) == ("pushed", [1, 2, 3, 4])

    schema = Path(outcome.report).with_name("schema").joinpath("schema.pbtxt").read_text()
    edited = re.sub('(name: "age"\n)', r"\1  int_domain { min: 21 }\n", schema)
    (tmp_path / "edited.pbtxt").write_text(edited)
    refused = run(config, f"validation.schema_path={tmp_path / 'edited.pbtxt'}")
    assert refused.status == "invalid_data"
    assert re.search("'age'.*small value: 18", refused.reason)
