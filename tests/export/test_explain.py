"""The `explain` signature, called in a session as TF Serving calls it."""

import dataclasses

import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.models import as_table, exported
from tests.support.notes import noted
from tests.support.tables import checking_exports_in_this_process
from tfx_boost.contract.interface import breaking_changes, keep_interface
from tfx_boost.errors import ModelError
from tfx_boost.export import shap_tables
from tfx_boost.export.requests import raw_columns
from tfx_boost.export.saved_model import export_model
from tfx_boost.export.verification import verify_export
from tfx_boost.serving.layout import GRAPH_FILE, PLAN_FILE
from tfx_boost.serving.scoring import score_file
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.transform.feature_graph import FeatureGraph
from tfx_boost.transform.plan import FeaturePlan

N = 900
rng = np.random.default_rng(0)
NOTED, MARGIN = noted(N)
DAYS = rng.integers(0, 900, N)
COLUMNS = {
    "years": rng.uniform(0.5, 2, N),
    "age": NOTED.age.to_numpy(),
    "spend (€)": np.where(rng.random(N) < 0.1, None, rng.normal(size=N)).tolist(),
    "plan": rng.choice(["a", "b", "ç", None], N).tolist(),
    "region": rng.choice(list("nesw"), N),
}
SIGNAL = MARGIN / 3 + np.sin(DAYS / 60)
SIGNAL += (np.array(COLUMNS["plan"]) == "a") ^ (COLUMNS["region"] == "n")


def answers(folder, rows, *names):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        columns = raw_columns(rows)
        return [
            session.run(
                {key: tensor.name for key, tensor in signatures[name].outputs.items()},
                {tensor.name: columns[key] for key, tensor in signatures[name].inputs.items()},
            )
            for name in names
        ]


def assert_equals_scored_file(folder, rows):
    pq.write_table(rows, folder.parent / "rows.parquet")
    score_file(folder, folder.parent / "rows.parquet", folder.parent / "out.parquet", explain=True)
    scores = pq.read_table(folder.parent / "out.parquet").to_pandas()
    explained, predicted = answers(folder, rows, "explain", "predict")
    expected = scores[[f"shap_{name}" for name in ServedModel.load(folder).card.inputs]]
    assert_allclose(explained.pop("shap"), expected, atol=1e-9)
    assert_allclose(explained.pop("shap_base"), scores.shap_base, atol=1e-9)
    assert explained.keys() == predicted.keys()
    for name, values in predicted.items():
        if values.dtype.kind == "f":
            assert_allclose(explained[name], values, rtol=1e-12, atol=1e-12)
        else:
            assert_array_equal(explained[name], values)
    return expected


def export_again(folder, model, target):
    plan = FeaturePlan.model_validate_json((folder / PLAN_FILE).read_bytes())
    graph = FeatureGraph(folder.parent / "transform")
    return export_model(model.ensemble, model.card, plan, graph, target)


def test_crosses_dates_texts_and_the_exposure_are_credited_as_in_a_scored_file(tmp_path):
    joined = (np.datetime64("2020-01-01") + DAYS).astype(str)
    counts = rng.poisson(COLUMNS["years"] * np.exp(SIGNAL))
    table = as_table(COLUMNS | {"joined": joined, "notes": NOTED.notes.tolist(), "y": counts})
    columns = [{"crossed": ["plan", "region"]}, {"text": "notes"}]
    folder, _ = exported(
        table, tmp_path, features={"columns": columns}, dates=["joined"], exposure="years"
    )
    values = assert_equals_scored_file(folder, table[:70])
    assert values.drop(columns="shap_spend (€)").any().all()
    assert_allclose(values.shap_years, np.log(COLUMNS["years"][:70]), atol=1e-6)


def mixing(inputs):
    return {"age": inputs["age"] + inputs["years"], "spend": inputs["spend (€)"]}


def test_a_forest_of_three_classes_on_a_users_own_features(tmp_path):
    table = as_table(COLUMNS | {"y": np.digitize(SIGNAL, [0, 1]) * 5})
    folder, _ = exported(
        table,
        tmp_path,
        trainer={"learner": "random_forest", "n_trees": 5, "max_depth": 6},
        features={"preprocessing_fn": f"{__name__}.mixing"},
    )
    values = assert_equals_scored_file(folder, table[:70])
    assert_array_equal(values.shap_age, values.shap_years)


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    table = as_table(COLUMNS | {"y": np.digitize(SIGNAL, [-0.5, 0.5, 1.5]) * 5})
    trainer = {"n_trees": 40, "max_depth": 6, "multiclass": "per_class"}
    return table, *exported(table, tmp_path_factory.mktemp("classes"), trainer)


def test_the_explained_class_is_the_predicted_one_under_class_weights(classes, tmp_path):
    table, folder, model = classes
    card = model.card.model_copy(update={"class_weights": [1, 1, 1, 30]})
    export_again(folder, dataclasses.replace(model, card=card), tmp_path)
    (found,) = answers(tmp_path, table, "explain")
    predicted = found["prediction"] // 5
    assert (predicted != found["margin"].argmax(axis=1)).any()
    total = found["shap"].sum(axis=1) + found["shap_base"]
    assert_allclose(total, found["margin"][np.arange(N), predicted], atol=1e-9)


def test_the_exports_check_catches_wrong_reasons_for_right_predictions(classes):
    table, folder, model = classes
    cover = np.sqrt(model.ensemble.cover)
    other = dataclasses.replace(model, ensemble=dataclasses.replace(model.ensemble, cover=cover))
    with checking_exports_in_this_process(), pytest.raises(ModelError, match=r"'explain'.* a shap"):
        verify_export(folder, other, table)


def test_a_model_that_is_too_large_says_so_and_may_not_replace_one_that_explains(
    classes, tmp_path, monkeypatch
):
    table, folder, model = classes
    monkeypatch.setattr(shap_tables, "MAX_VALUES_PER_ROW", 100)
    (note,) = export_again(folder, model, tmp_path)
    assert "too large for the `explain` signature" in note
    assert set(tf.saved_model.load(str(tmp_path)).signatures) == {"predict", "serving_default"}
    with checking_exports_in_this_process():
        verify_export(tmp_path, model, table)
    assert (folder / GRAPH_FILE).stat().st_size < 3 * (tmp_path / GRAPH_FILE).stat().st_size

    serving, without = ServedModel.load(folder).card, ServedModel.load(tmp_path).card
    assert breaking_changes(without, serving) == ["the `explain` signature is gone"]
    assert not breaking_changes(serving, without)
    retiring = serving.model_copy(update={"retired": {"old": "text"}})
    assert keep_interface(model.card, retiring).retired == {"old": "text"}


def test_a_model_without_a_split_credits_nothing(tmp_path):
    table = as_table({"x": np.arange(N) % 2, "y": np.arange(N) // 2 % 50 / 7})
    folder, model = exported(table, tmp_path)
    assert len(model.ensemble.feature) == model.ensemble.n_trees
    assert not assert_equals_scored_file(folder, table[:3]).any().any()
