"""The components in a user's own TFX pipeline, without the registry."""

import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tfx import v1 as tfx

from pipeline.mixed_pipeline import create_pipeline
from tests.support.tables import QUICK, checking_exports_in_this_process, customers, save
from tfx_boost import components as boost
from tfx_boost.errors import ConfigError, GateError
from tfx_boost.serving.layout import complete_versions
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.tables.examples import read_split


def run(pipeline):
    with checking_exports_in_this_process():
        tfx.orchestration.LocalDagRunner().run(pipeline)


def test_the_example_mixes_them_with_stock_components_and_compares_a_second_model(tmp_path):
    table = customers(600).rename(columns={"monthly spend (€)": "spend"})
    table.loc[::20, "churn"] = None  # The stock ExampleGen keeps these rows.
    save(table, tmp_path / "csv" / "rows.csv")
    for _ in range(2):
        run(create_pipeline(str(tmp_path / "csv"), "churn", tmp_path))
    assert ServedModel.load(tmp_path / "serving").card.classes == ["no", "yes"]
    reasons = [path.read_text() for path in tmp_path.glob("artifacts/Evaluator/blessing/*/BLESSED")]
    assert sorted("serving model" in reason for reason in reasons) == [False, True]


def test_the_model_scores_a_stock_example_gens_records_as_they_were_judged(tmp_path):
    table = customers(600).rename(columns={"monthly spend (€)": "spend"})
    table = table.astype({"age": float}).assign(plan=" " + table.plan)
    table["joined"] = table.joined.dt.strftime("%d.%m.%Y")
    save(table, tmp_path / "csv" / "rows.csv")
    run(create_pipeline(str(tmp_path / "csv"), "churn", tmp_path))
    (examples,) = tmp_path.glob("artifacts/CsvExampleGen/examples/*")
    files = [str(path) for path in (examples / "Split-eval").iterdir()]
    records = next(iter(tf.data.TFRecordDataset(files, "GZIP").batch(600)))
    (version,) = (tmp_path / "serving").iterdir()
    served = tf.saved_model.load(str(version)).signatures["serving_default"](examples=records)
    judged = ServedModel.load(version).margins(next(read_split(examples, "eval")))
    assert_allclose(served["margin"], judged.ravel(), rtol=1e-5, atol=1e-6)


def ours_alone(folder):
    example_gen = boost.ExampleGen(data={"path": str(folder / "rows.csv")}, label="churn")
    examples = example_gen.outputs["examples"]
    statistics_gen = boost.StatisticsGen(examples=examples)
    schema_gen = boost.SchemaGen(**statistics_gen.outputs)
    gate = boost.Gate(
        examples=examples, **statistics_gen.outputs, **schema_gen.outputs, label="churn"
    )
    transform = boost.Transform(examples=examples, **gate.outputs, label="churn")
    trainer = boost.Trainer(examples=examples, **transform.outputs, trainer=QUICK)
    evaluator = boost.Evaluator(examples=examples, **trainer.outputs)
    blessing, serving = evaluator.outputs["blessing"], str(folder / "serving")
    pusher = boost.Pusher(**trainer.outputs, blessing=blessing, serving=serving)
    nodes = [example_gen, statistics_gen, schema_gen, gate, transform, trainer, evaluator, pusher]
    database = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(folder / "db"))
    return tfx.dsl.Pipeline("alone", str(folder / "root"), database, nodes)


def test_without_a_registry_the_pusher_pushes_and_the_gate_raises(tmp_path):
    table = customers()
    save(table, tmp_path / "rows.csv")
    run(ours_alone(tmp_path))
    save(table.assign(churn=table.churn.where(table.index % 2 == 0)), tmp_path / "rows.csv")
    with pytest.raises(GateError, match="'churn'"):
        run(ours_alone(tmp_path))
    assert complete_versions(tmp_path / "serving") == [1]


def test_a_misspelt_keyword_is_refused_when_the_component_is_made():
    with pytest.raises(ConfigError, match="Did you mean 'label'"):
        boost.ExampleGen(data={"path": "x"}, lable="y")
