"""`tfx-boost export`, and the file that it writes."""

import dataclasses
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from tests.releases.make_fixture import sample_rows
from tests.support.commands import tfx_boost
from tests.support.models import as_table, exported, plan_of
from tests.support.notes import noted
from tests.support.onnx import onnx_outputs
from tfx_boost.cli import export
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import ConfigError, ModelError
from tfx_boost.export.onnx import model as exporting
from tfx_boost.export.onnx.model import export_onnx, to_onnx
from tfx_boost.export.onnx.verification import open_session, verify_onnx
from tfx_boost.export.requests import raw_arrays, raw_columns
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.layout import ENSEMBLE_FILE, PLAN_FILE
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.serving.targets import labelled_batch
from tfx_boost.trainer.training import train
from tfx_boost.transform.arrow_features import ArrowFeatures
from tfx_boost.transform.plan import FeaturePlan, UserOutput

N = 400
rng = np.random.default_rng(0)
COLUMNS = {
    "unit price (€)": rng.normal(size=N),
    "_0": 2**40 + rng.integers(0, 9, N),
    "town": rng.choice(["Bern", "Zürich", "Genève", ""], N).tolist(),
    "years": rng.uniform(0.5, 2, N),
}
SIGNAL = COLUMNS["unit price (€)"] + COLUMNS["_0"] % 3 + 2 * np.isin(COLUMNS["town"], ["Bern", ""])
YES_OR_NO = np.where(rng.logistic(2, size=N) < SIGNAL, "yes", "no").tolist()


def trained(columns, trainer=None, **planning):
    """A model in memory, and its plan."""
    table = as_table(columns)
    plan = plan_of(table, **planning)
    card = ModelCard(
        inputs=plan.inputs | {name: "float" for name in [plan.targets.exposure] if name},
        sources=plan.sources,
        label_type=plan.label_type,
        classes=plan.classes,
        **plan.targets.columns,
    )
    transform = ArrowFeatures(plan)
    settings = TrainerSettings(n_trees=10, max_depth=4, **trainer or {"learning_rate": 0.3})
    batches = [labelled_batch(transform(table), table, card)]
    ensemble = train(batches, plan.features, plan.task, settings).ensemble
    return ServedModel(ensemble, card, transform), plan


def checked(model, plan):
    written = to_onnx(model.ensemble, model.card, plan)
    onnx.checker.check_model(written, full_check=True)
    verify_onnx(written.SerializeToString(), model, plan)
    return written


def assert_same_outputs(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert found[name].shape == values.shape
        if values.dtype.kind == "f":
            assert_allclose(found[name], values, rtol=1e-12, atol=1e-14)
        else:
            assert found[name].tolist() == values.tolist()


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(Path(__file__).parents[1] / "releases" / "0.2.0.tar.xz", folder)
    return folder


def test_the_command_exports_a_stored_model_without_tensorflow(release, tmp_path):
    out = tmp_path / "new" / "model.onnx"
    ran = tfx_boost("export", release / "out/serving/1", "--out", out, PYTHONPROFILEIMPORTTIME="1")
    assert ran.stdout.startswith(f"Wrote {out}"), ran.stderr[-2000:]
    assert "onnxruntime" in ran.stderr
    assert "tensorflow" not in ran.stderr
    margins = onnx_outputs(onnx.load(out), raw_columns(sample_rows()))["margin"]
    stored = json.loads((release / "margins.json").read_text())["1"]
    assert_allclose(margins, np.ravel(stored), rtol=0, atol=1e-12)


def test_it_has_the_names_types_and_numbers_of_the_signature(tmp_path):
    folder, _ = exported(as_table(COLUMNS | {"y": YES_OR_NO}), tmp_path)
    signature = tf.saved_model.load(str(folder)).signatures["predict"]
    columns = raw_columns(pa.table(COLUMNS))
    columns["town"][:3] = [" Bern\t", "Zu\u0308rich", "Basel"]
    tensors = {
        name: tf.constant(values, tf.string if name == "town" else tf.float64)
        for name, values in columns.items()
    }
    expected = {name: values.numpy() for name, values in signature(**tensors).items()}
    expected["prediction"] = expected["prediction"].astype(str)
    written = export_onnx(folder)
    assert [it.name for it in written.graph.input] == list(COLUMNS)
    assert_same_outputs(onnx_outputs(written, columns), expected)


@pytest.mark.parametrize(
    ("label", "settings"),
    [
        (SIGNAL, {}),
        (rng.poisson(SIGNAL.clip(0.1)), {"objective": "poisson", "exposure": "years"}),
        ((SIGNAL > 2) * 0.5, {}),
        (np.digitize(SIGNAL, [1, 3]) * 10, {"objective": "softmax"}),
        (
            np.digitize(SIGNAL, [1, 3]),
            {"objective": "softmax", "trainer": {"learner": "random_forest"}},
        ),
    ],
    ids=["number", "exposure", "fractions as classes", "softmax", "forest"],
)
def test_every_link_and_kind_of_class_in_batches_of_any_size(label, settings):
    model, plan = trained(COLUMNS | {"y": label}, **settings)
    written = checked(model, plan)
    for n_rows in (N, 1, 0):
        rows = as_table(COLUMNS)[:n_rows]
        expected = model.outputs(model.margins(rows))
        assert_same_outputs(onnx_outputs(written, raw_columns(rows)), expected)
    if model.card.exposure:
        for wrong in (0, np.nan, np.inf):
            with pytest.raises(Exception, match="The exposure 'years' must be a number above 0"):
                onnx_outputs(written, COLUMNS | {"years": [1.0] * (N - 1) + [wrong]})


def test_columns_of_unequal_length_fail_the_request(tmp_path):
    days = [f"2024-{n % 12 + 1:02}-01" for n in range(N)]
    table = as_table(COLUMNS | {"x": SIGNAL, "day": days, "y": np.arange(N) % 5})
    folder, model = exported(table, tmp_path, objective="poisson", exposure="years", dates=["day"])
    signatures, written = tf.saved_model.load(str(folder)).signatures, export_onnx(folder)
    session = open_session(written.SerializeToString(), threads=1)
    columns = raw_arrays(table.select(list(model.card.inputs)))
    cases = [(n, {name: own}) for name in columns for n, own in ((3, 1), (3, 0), (1, 3), (0, 1))]
    for n_rows, lengths in [*cases, (3, {"x": 2, "unit price (€)": 4})]:
        request = {name: values[: lengths.get(name, n_rows)] for name, values in columns.items()}
        with pytest.raises(Exception, match="The columns differ in length"):
            session.run(None, request)
        for name in ("predict", "explain"):
            with pytest.raises(tf.errors.InvalidArgumentError, match=r"in length|must match"):
                signatures[name](**{key: tf.constant(it) for key, it in request.items()})


def test_the_prediction_follows_the_cards_decision_and_retired_inputs_are_taken():
    model, plan = trained(COLUMNS | {"y": YES_OR_NO})
    card = model.card.model_copy(
        update={"positive": "no", "threshold": 0.2, "retired": {"fax": "text"}}
    )
    written = checked(dataclasses.replace(model, card=card), plan)
    outputs = onnx_outputs(written, COLUMNS | {"fax": [""] * N})
    chance = outputs["probabilities"][:, 0]
    assert ((chance > 0.2) & (chance < 0.5)).any()
    assert_array_equal(outputs["prediction"] == "no", chance > 0.2)
    assert [it.name for it in written.graph.input] == [*COLUMNS, "fax"]
    facts = {it.key: json.loads(it.value) for it in written.metadata_props}
    assert facts == {"label": "y", "classes": ["no", "yes"], "positive": "no", "threshold": 0.2}


def test_free_text_and_dates_are_scored_as_in_a_frame():
    frame = noted(N)[0].assign(day=[f"2024-{n % 12 + 1:02}-{n % 28 + 1:02}" for n in range(N)])
    model, plan = trained({name: frame[name].tolist() for name in frame}, dates=["day"])
    assert list(plan.texts) == ["notes"]
    written = checked(model, plan)
    frame.loc[:3, "day"] = ["3 Feb 2024", " 2024-02-29T00:00 ", "?", ""]
    for rows in (frame, frame[:1], frame[:0]):
        assert_same_outputs(onnx_outputs(written, rows), model.predict(pa.table(rows)))
    with pytest.raises(Exception, match="A value in column 'day' is not a date"):
        onnx_outputs(written, frame.assign(day="01/02/2024"))


def test_an_output_gives_way_to_an_input_of_its_name(tmp_path, capsys, monkeypatch, release):
    written = checked(*trained({"margin": SIGNAL, "y": SIGNAL}))
    assert list(onnx_outputs(written, {"margin": [1.0]})) == ["prediction", "margin_"]
    monkeypatch.setattr(exporting, "export_onnx", lambda _: written)
    export.export_file(str(release / "out/serving"), str(tmp_path / "model.onnx"))
    assert "that output is called 'margin_'" in capsys.readouterr().err


def test_the_check_finds_any_one_threshold_that_is_a_step_off():
    model, plan = trained(COLUMNS | {"y": SIGNAL})
    ensemble = model.ensemble
    names = np.array([*(it.name for it in ensemble.features), ""])[ensemble.feature]
    for name, step in (("unit price (€)", np.spacing), ("_0", np.ones_like)):
        for node in np.flatnonzero(names == name)[-3:]:
            moved = ensemble.threshold.copy()
            moved[node] += abs(step(np.float32(moved[node])))
            wrong = to_onnx(dataclasses.replace(ensemble, threshold=moved), model.card, plan)
            with pytest.raises(ModelError, match="differs from the trained trees' in"):
                verify_onnx(wrong.SerializeToString(), model, plan)


def test_hashes_and_a_users_function_are_refused_by_name(release, tmp_path):
    folder = shutil.copytree(release / "out/serving/1", tmp_path / "1")
    plan = json.loads((folder / PLAN_FILE).read_text())
    plan["columns"] += [{"hashed": "plan"}, {"crossed": ["plan", "age"]}]
    plan["settings"]["preprocessing_fn"] = "mine.build"
    plan["user_outputs"] = [UserOutput(name="x", sources=["age"], width=1, n_categories=0)]
    (folder / PLAN_FILE).write_text(FeaturePlan.model_validate(plan).model_dump_json())
    names = "hashed column 'plan'.*crossed column 'plan' x 'age'.*preprocessing_fn 'mine.build'"
    with pytest.raises(ModelError, match=names):
        export.export_file(str(folder), str(tmp_path / "model.onnx"))
    assert not (tmp_path / "model.onnx").exists()


def test_other_mistakes_are_named(release, tmp_path, monkeypatch):
    folder = shutil.copytree(release / "out/serving/1", tmp_path / "1")
    out = str(tmp_path / "model.onnx")
    with pytest.raises(ConfigError, match=r"ends in \.onnx"):
        export.export_file(str(folder), str(folder / "saved_model.pb"))
    with pytest.raises(ModelError, match="holds no model"):
        export.export_file(str(tmp_path / "nothing"), out)
    (folder / ENSEMBLE_FILE).write_bytes(b"PK")
    with pytest.raises(ModelError, match=r"ensemble\.npz is damaged"):
        export.export_file(str(folder), out)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ConfigError, match=r"pip install '\.\[onnx\]'"):
        export.export_file(str(folder), out)


def test_it_reads_from_and_writes_to_an_object_store(release, s3, bucket):
    s3.put(str(release / "out/serving"), f"{bucket}/serving", recursive=True)
    export.export_file(f"{bucket}/serving", f"{bucket}/model.onnx")
    written = onnx.load_from_string(s3.cat(f"{bucket}/model.onnx"))
    assert written == export_onnx(release / "out/serving")
