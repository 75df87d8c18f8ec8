"""The components in a user's own TFX pipeline, without the registry."""

import inspect
import os

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tfx import v1 as tfx
from tfx.dsl.compiler.compiler import Compiler
from tfx.orchestration.portable.runtime_parameter_utils import substitute_runtime_parameter

from pipeline.mixed_pipeline import create_pipeline
from tests.support.tables import (
    QUICK,
    checking_exports_in_this_process,
    customers,
    save,
    undated,
    write_config,
)
from tests.support.tables import run as run_config
from tfx_boost import components as boost
from tfx_boost.components.example_gen import ExampleGenSettings
from tfx_boost.components.parameters import from_properties, to_properties
from tfx_boost.errors import ConfigError, GateError
from tfx_boost.examples.reading import read_split
from tfx_boost.serving.layout import PLAN_FILE, complete_versions
from tfx_boost.serving.served_model import ServedModel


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


def ours_alone(folder, root=None, path=None, trainer=QUICK, **options):
    example_gen = boost.ExampleGen(data={"path": path or str(folder / "rows.csv")}, label="churn")
    examples = example_gen.outputs["examples"]
    statistics_gen = boost.StatisticsGen(examples=examples)
    schema_gen = boost.SchemaGen(**statistics_gen.outputs)
    gate = boost.Gate(
        examples=examples, **statistics_gen.outputs, **schema_gen.outputs, label="churn"
    )
    transform = boost.Transform(
        examples=examples, **gate.outputs, **schema_gen.outputs, label="churn"
    )
    trainer = boost.Trainer(examples=examples, **transform.outputs, trainer=trainer)
    evaluator = boost.Evaluator(examples=examples, **trainer.outputs)
    blessing, serving = evaluator.outputs["blessing"], str(folder / "serving")
    pusher = boost.Pusher(**trainer.outputs, blessing=blessing, serving=serving)
    nodes = [example_gen, statistics_gen, schema_gen, gate, transform, trainer, evaluator, pusher]
    database = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(folder / "db"))
    return tfx.dsl.Pipeline("alone", root or str(folder / "root"), database, nodes, **options)


def test_without_a_registry_the_pusher_pushes_and_the_gate_raises(tmp_path):
    table = undated()
    save(table, tmp_path / "rows.csv")
    run(ours_alone(tmp_path))
    save(table.assign(churn=table.churn.where(table.index % 2 == 0)), tmp_path / "rows.csv")
    with pytest.raises(GateError, match="'churn'"):
        run(ours_alone(tmp_path))
    assert complete_versions(tmp_path / "serving") == [1]


def test_a_misspelt_setting_is_refused_when_the_component_is_made():
    with pytest.raises(ConfigError, match="Did you mean 'missing'"):
        boost.ExampleGen(data={"path": "x", "mising": []}, label="y")


@pytest.mark.parametrize("name", boost.__all__)
def test_a_constructor_takes_each_input_and_setting(name):
    component = getattr(boost, name)
    settings = component.EXECUTOR_SPEC.executor_class.SETTINGS.model_fields
    assert set(inspect.signature(component).parameters) == {*component.SPEC_CLASS.INPUTS, *settings}


def test_the_cache_holds_until_a_files_content_changes(tmp_path):
    table, path = undated(), tmp_path / "rows.csv"
    save(table, path)
    for _ in range(2):
        run(ours_alone(tmp_path, enable_cache=True))
    assert complete_versions(tmp_path / "serving") == [1]
    before = path.stat()
    path.write_text(path.read_text().replace("pro", "max"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    run(ours_alone(tmp_path, enable_cache=True))
    assert complete_versions(tmp_path / "serving") == [1, 2]
    assert '"max"' in (tmp_path / "serving" / "2" / PLAN_FILE).read_text()
    save(table, path)  # Every node before the Pusher has this in its cache.
    run(ours_alone(tmp_path, enable_cache=True))
    assert '"max"' not in (tmp_path / "serving" / "3" / PLAN_FILE).read_text()


def test_a_parameter_may_stand_in_a_list_beside_paths_and_numpy_numbers(tmp_path):
    column = tfx.dsl.experimental.RuntimeParameter("column", ptype=str)
    data = {"path": tmp_path, "skip_rows": np.int64(2)}
    given = {"data": data, "label": "y", "split": {"time": ["year", column]}}
    properties = to_properties(ExampleGenSettings, given, "ExampleGen")
    properties = {key: "month" if it is column else it for key, it in properties.items()}
    settings = from_properties(ExampleGenSettings, properties, "ExampleGen")
    assert (settings.split.time, settings.data.skip_rows) == (["year", "month"], 2)
    assert settings.data.path == str(tmp_path)


@pytest.mark.parametrize("root", ["root", "file://{}/root", "ram://tfx/root"])
@pytest.mark.usefixtures("warm")
def test_the_root_may_be_relative_or_an_address(tmp_path, monkeypatch, root):
    monkeypatch.chdir(tmp_path)
    save(undated(), tmp_path / "rows.csv")
    # With the export check in its own process, which has another working folder.
    tfx.orchestration.LocalDagRunner().run(ours_alone(tmp_path, root.format(tmp_path)))
    assert ServedModel.load(tmp_path / "serving").card.classes == ["no", "yes"]
    assert {path.name for path in tmp_path.iterdir()} <= {"rows.csv", "db", "root", "serving"}


@pytest.mark.parametrize("is_whole", [False, True])
def test_a_setting_or_a_section_may_be_a_runtime_parameter(tmp_path, is_whole):
    parameter = tfx.dsl.experimental.RuntimeParameter
    trees = parameter("trees", ptype=str if is_whole else int)
    trainer = trees if is_whole else {"n_trees": trees, "learning_rate": 0.3}
    path = parameter("path", default="absent.csv", ptype=str)
    compiled = Compiler().compile(ours_alone(tmp_path, path=path, trainer=trainer))
    values = {
        "path": str(save(undated(), tmp_path / "today.csv")),
        "trees": '{"n_trees": 7, "learning_rate": 0.3}' if is_whole else 7,
    }
    substitute_runtime_parameter(compiled, values)
    with checking_exports_in_this_process():
        tfx.orchestration.LocalDagRunner().run_with_ir(compiled)
    assert ServedModel.load(tmp_path / "serving").ensemble.n_trees == 7


def test_a_users_schema_drops_what_it_deprecates_and_gives_the_types(tmp_path):
    table = customers()
    save(table.assign(zone=table.age % 4, visits=table.age % 7), tmp_path / "data" / "1.csv")
    (tmp_path / "schema.pbtxt").write_text("""
        feature { name: "plan" type: BYTES deprecated: true }
        feature { name: "age" type: FLOAT }
        feature { name: "zone" type: INT int_domain { is_categorical: true } }
    """)
    outcome = run_config(write_config(tmp_path, validation={"schema_path": "schema.pbtxt"}))
    assert "'plan' is left out: the schema drops it." in outcome.notes
    model = ServedModel.load(outcome.model)
    assert list(model.card.inputs) == ["age", "monthly spend (€)", "joined", "zone", "visits"]
    assert (model.card.inputs["age"], model.card.either_number) == ("float", ["age"])
    assert [it.name for it in model.ensemble.features if it.n_categories] == ["zone"]
