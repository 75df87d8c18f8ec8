import dataclasses
import shutil

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow.python.tools import saved_model_utils
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tfx.utils.path_utils import warmup_file_path

from tests.model.reference import reference_margins
from tests.support.models import as_table, exported
from tfx_boost.errors import ModelError
from tfx_boost.export import requests
from tfx_boost.export.fresh_process import fresh_process
from tfx_boost.export.verification import verify_export
from tfx_boost.model.tree_shap import tree_shap
from tfx_boost.registry.file_checks import first_malformed, first_unservable
from tfx_boost.serving.digests import write_digests
from tfx_boost.serving.layout import DIGESTS_FILE, WARM_UP_FILE
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.storage.atomic import files_below

N = 600
rng = np.random.default_rng(0)
COLUMNS = {
    "größe (cm)": np.where(
        rng.random(N) < 0.1, None, np.sin(np.arange(N) * 2 * np.pi / 7)
    ).tolist(),
    "account": rng.integers(0, 9, N) + 2**40,
    "bruises?": rng.choice(["a", "b", "ç", None], N).tolist(),
    "education.num": rng.normal(size=N).round(3),
}
SIGNAL = (
    COLUMNS["education.num"] + (COLUMNS["account"] % 2) + (np.array(COLUMNS["bruises?"]) == "ç")
)
SIGNAL += np.array([1.5 if value is None else value for value in COLUMNS["größe (cm)"]])


def raw_columns(table, model):
    return {
        name: tf.constant(table[name].fill_null("").to_pylist(), tf.string)
        if kind in ("text", "date")
        else tf.constant(table[name].to_numpy(), tf.float64)
        for name, kind in model.card.inputs.items()
    }


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    table = as_table(COLUMNS | {"y": np.where(SIGNAL > 1, "> 1 €", "low")})
    return table, *exported(table, tmp_path_factory.mktemp("binary"), markers=["-999", "?"])


def test_tensorflow_alone_gives_the_ensembles_margins_and_a_wrong_export_is_caught(binary):
    table, folder, model = binary
    shifted = dataclasses.replace(model.ensemble, base_margin=model.ensemble.base_margin + 1e-3)
    with fresh_process():
        with pytest.raises(ModelError, match="away from the trained trees"):
            verify_export(folder, dataclasses.replace(model, ensemble=shifted), table)
        verify_export(folder, model, table)


@pytest.fixture(
    scope="module", params=[{"n_trees": 600, "max_depth": 6}, {"n_trees": 30, "max_depth": 16}]
)
def large(request, tmp_path_factory):
    """Its labels are noise, so that the trees are full. Only the shallow ones get masks."""
    noise = np.random.default_rng(1).normal(size=(4, 4000))
    table = as_table(dict(zip("abcy", noise, strict=True)) | {"kind": list("pqrst") * 800})
    trainer = request.param | {"min_samples_leaf": 1}
    return table, *exported(table, tmp_path_factory.mktemp("large"), trainer)


def test_large_tables_lie_in_the_checkpoint_and_no_loop_reads_them(large):
    table, folder, model = large
    graph = saved_model_utils.get_meta_graph_def(str(folder), "serve").graph_def
    assert max(node.ByteSize() for node in graph.node) < 300_000
    assert sum(it.stat().st_size for it in (folder / "variables").iterdir()) > 600_000
    loops = [it for it in graph.library.function if "while_body" in it.signature.name]
    assert loops
    assert not any(node.op == "ReadVariableOp" for it in loops for node in it.node_def)

    verify_export(folder, model, table)
    outputs = tf.saved_model.load(str(folder)).signatures["predict"](**raw_columns(table, model))
    expected = reference_margins(model.ensemble, model.features(table[-30:]))[:, 0]
    assert_allclose(outputs["margin"][-30:], expected, atol=1e-6)


def scaling(inputs):
    return {
        "x": tft.scale_to_z_score(inputs["x"]),
        "kind": tft.compute_and_apply_vocabulary(inputs["kind"]),
    }


@pytest.fixture(scope="module")
def scaled(tmp_path_factory):
    """Trained on even thousandths, so that the odd ones lie on its thresholds."""
    x, y = np.arange(0, 480, 2) / 1000, np.random.default_rng(2).normal(size=240)
    table = as_table({"x": x, "kind": list("pqr") * 80, "y": y})
    trainer = {"n_trees": 20, "max_depth": 10, "min_samples_leaf": 1}
    features = {"preprocessing_fn": f"{__name__}.scaling"}
    folder, model = exported(table, tmp_path_factory.mktemp("scaled"), trainer, features=features)
    write_digests(folder)
    return folder, model


def test_a_session_rounds_an_analyzers_arithmetic_as_training_did(scaled):
    folder, model = scaled
    rows = as_table({"x": np.arange(480) / 1000, "kind": list("pqr") * 160})
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def[
            "predict"
        ]
        feeds = {signature.inputs[name].name: it for name, it in requests.raw_arrays(rows).items()}
        served = session.run(signature.outputs["margin"].name, feeds)
    assert_allclose(served, model.margins(rows)[:, 0], atol=1e-9)


@pytest.mark.parametrize("fault", ["flipped", "cut", "gone"])
def test_damage_to_any_file_is_named_without_the_registry(scaled, tmp_path, fault):
    folder = shutil.copytree(scaled[0], tmp_path / "copy")
    assert first_unservable(folder) is None
    names = set(files_below(folder)) - {DIGESTS_FILE, WARM_UP_FILE}
    assert any(name.startswith("assets/") for name in names)
    for name in names:
        changed = bytearray(whole := (folder / name).read_bytes())
        changed[len(whole) // 2] ^= 1
        (folder / name).write_bytes(changed if fault == "flipped" else whole[:-2])
        if fault == "gone":
            (folder / name).unlink()
        assert first_malformed(folder) == name
        assert first_unservable(folder) == (None if "extra" in name else name)
        with pytest.raises(ModelError):
            ServedModel.load(folder)
        (folder / name).write_bytes(whole)


def test_warm_up_requests_may_be_replaced_or_removed_but_not_cut(scaled, tmp_path):
    folder = shutil.copytree(scaled[0], tmp_path / "copy")
    whole = (folder / WARM_UP_FILE).read_bytes()
    for content, found in [
        (whole * 2, None),
        (b"", None),
        (whole[:-1], WARM_UP_FILE),
        (whole[:5], WARM_UP_FILE),
    ]:
        (folder / WARM_UP_FILE).write_bytes(content)
        assert first_unservable(folder) == found
    (folder / WARM_UP_FILE).unlink()
    assert first_unservable(folder) is None


def test_signatures_carry_the_users_column_names(binary):
    table, folder, model = binary
    signatures = saved_model_utils.get_meta_graph_def(str(folder), "serve").signature_def
    assert set(signatures["predict"].inputs) == set(COLUMNS)
    assert set(signatures["serving_default"].inputs) == {"examples"}

    loaded = tf.saved_model.load(str(folder))
    outputs = loaded.signatures["predict"](**raw_columns(table, model))
    features = model.features(table)
    assert_allclose(outputs["margin"], reference_margins(model.ensemble, features)[:, 0], atol=1e-6)
    assert set(outputs["prediction"].numpy()) == {"> 1 €".encode(), b"low"}
    values, base = tree_shap(model.ensemble, features)
    assert_allclose(values.sum(axis=(1, 2)) + base, outputs["margin"], atol=1e-5)


def test_every_way_of_saying_missing_gives_one_answer(binary):
    _, folder, _ = binary
    loaded = tf.saved_model.load(str(folder))
    absent, empty, kindless, marked, twice = (tf.train.Example() for _ in range(5))
    empty.features.feature["größe (cm)"].float_list.SetInParent()
    kindless.features.feature["account"].SetInParent()
    marked.features.feature["größe (cm)"].float_list.value.append(-999)
    marked.features.feature["account"].int64_list.value.append(-999)
    marked.features.feature["bruises?"].bytes_list.value.append(b"?")
    twice.features.feature["account"].int64_list.value.extend([1, 2])

    def margins(*examples):
        serialized = tf.constant([example.SerializeToString() for example in examples])
        return loaded.signatures["serving_default"](examples=serialized)["margin"].numpy()

    gaps = {name: tf.constant([np.nan], tf.float64) for name in COLUMNS}
    expected = loaded.signatures["predict"](**gaps | {"bruises?": tf.constant([""])})["margin"]
    assert_array_equal(margins(absent, empty, kindless, marked), np.repeat(expected, 4))
    with pytest.raises(tf.errors.InvalidArgumentError, match="more than one value"):
        margins(twice)


@pytest.mark.parametrize(
    ("label", "options"),
    [
        (np.digitize(SIGNAL, [0, 2]) * 5, {}),
        (np.digitize(SIGNAL, [1]), {"trainer": {"learner": "random_forest", "n_trees": 3}}),
        (SIGNAL, {}),
    ],
    ids=["softmax", "forest", "squared"],
)
def test_outputs_agree_with_the_reopened_model(tmp_path, label, options):
    table = as_table(
        COLUMNS | {"Name": SIGNAL % 1, "name": SIGNAL % 0.3, "self": SIGNAL % 2, "y": label}
    )
    folder, _ = exported(table, tmp_path, **options)
    model = ServedModel.load(folder)
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        fetches = {name: tensor.name for name, tensor in signature["predict"].outputs.items()}
        feed = {
            tensor.name: table[name].to_pandas().fillna("" if name == "bruises?" else np.nan)
            for name, tensor in signature["predict"].inputs.items()
        }
        outputs = session.run(fetches, feed)
    expected = model.predict(table)
    assert outputs.keys() == expected.keys()
    for name, values in expected.items():
        assert_allclose(outputs[name], values, atol=1e-6)


@pytest.fixture(scope="module")
def with_idle_columns(tmp_path_factory):
    """Its trees can split on none of the `idle` columns."""
    idle = {"idle": [1.5] * N, "idle text": ["a"] * N, "idle day": ["2024-01-31"] * N}
    table = as_table(idle | COLUMNS | {"y": SIGNAL})
    declared = [{"numeric": "idle"}, {"categorical": "idle text"}, {"date_parts": "idle day"}]
    declared += [{"categorical": "bruises?", "vocabulary": ["a", "b", "ç", " b", "c\u0327"]}]
    options = {"features": {"columns": declared}, "dates": ["idle day"], "markers": ["?"]}
    folder, model = exported(table, tmp_path_factory.mktemp("idle"), **options)
    return table, model, tf.saved_model.load(str(folder)), raw_columns(table, model)


@pytest.mark.parametrize("n_rows", [0, 3, 20 * N])
def test_texts_are_cleaned_in_a_batch_of_any_size(with_idle_columns, n_rows):
    table, model, loaded, columns = with_idle_columns
    meant = {"c\u0327": "ç", " b": "b", "ç\u2003": "ç", "a": "a", " ? ": None, "": None, "d": None}
    rows, sent = np.arange(n_rows) % N, np.resize(list(meant), n_rows).tolist()
    columns = {name: tf.gather(it, rows) for name, it in columns.items()}
    margins = loaded.signatures["predict"](**columns | {"bruises?": tf.constant(sent, tf.string)})[
        "margin"
    ]
    clean = (
        table.take(rows)
        .drop(["bruises?"])
        .append_column("bruises?", pa.array(map(meant.get, sent), pa.string()))
    )
    assert_allclose(margins, reference_margins(model.ensemble, model.features(clean))[:, 0])


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("idle day", ["soon"] * N, "is not a date"),
        ("idle text", ["a"], "differ in length"),
        ("idle", np.ones(N + 1), "differ in length"),
        ("account", np.ones(N + 1), "differ in length"),
    ],
)
def test_a_column_that_no_tree_reads_can_still_fail_a_request(
    with_idle_columns, name, values, message
):
    _, _, loaded, columns = with_idle_columns
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        loaded.signatures["predict"](**columns | {name: tf.constant(values)})


def test_warm_up_files_of_equal_models_are_equal(binary, tmp_path):
    card = binary[2].card
    for index in range(5):
        requests.write_warm_up(card, tmp_path / str(index))
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_expected_counts_grow_with_exposure(tmp_path):
    years = rng.uniform(0.1, 1, N)
    table = as_table(COLUMNS | {"years": years, "y": rng.poisson(years * np.exp(SIGNAL / 2))})
    folder, model = exported(table, tmp_path, exposure="years")
    loaded = tf.saved_model.load(str(folder))
    twins = raw_columns(table.take([0, 0]), model)

    def predict(*exposures):
        columns = twins | {"years": tf.constant(exposures, tf.float64)}
        return loaded.signatures["predict"](**columns)["prediction"].numpy()

    short, long = predict(0.1, 1)
    assert long == pytest.approx(10 * short)
    assert long * years[0] == pytest.approx(model.predict(table)["prediction"][0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="exposure"):
        predict(np.nan, 1)


def test_a_python_call_of_predict_never_prints_its_tensors(tmp_path, monkeypatch):
    names = ["Zone", "education.num", "2nd try?", "unknown", "args", "cond", "_id", "examples"]
    columns = {name: rng.normal(size=N) + SIGNAL for name in names}
    table = as_table(columns | {"y": SIGNAL})
    folder, model = exported(table, tmp_path)
    loaded, raw, printed = tf.saved_model.load(str(folder)), raw_columns(table, model), []
    monkeypatch.setattr(type(raw["Zone"]), "__repr__", lambda _: printed.append(1) or "")
    margins = loaded.signatures["predict"](**raw)["margin"]
    assert not printed
    assert_allclose(margins, model.predict(table)["margin"], atol=1e-6)
    signatures = saved_model_utils.get_meta_graph_def(str(folder), "serve").signature_def
    assert set(signatures["predict"].inputs) == set(names)


@pytest.mark.parametrize("exposure", [None, "account"])
def test_the_warm_up_requests_fit_their_signatures(tmp_path, exposure):
    table = as_table(COLUMNS | {"y": rng.poisson(2, N)})
    folder, _ = exported(table, tmp_path, exposure=exposure, objective="poisson")
    records = tf.data.TFRecordDataset(warmup_file_path(str(folder))).as_numpy_iterator()
    requests = [PredictionLog.FromString(record).predict_log.request for record in records]
    answers = {}
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        for request in requests:
            signature = signatures[request.model_spec.signature_name]
            given = {name: tensor.dtype for name, tensor in request.inputs.items()}
            assert given == {name: tensor.dtype for name, tensor in signature.inputs.items()}
            feed = {signature.inputs[k].name: tf.make_ndarray(v) for k, v in request.inputs.items()}
            (answer,) = session.run(signature.outputs["prediction"].name, feed)
            answers[request.model_spec.signature_name] = answer
    assert answers["predict"] == answers["serving_default"] > 0
    assert answers["explain"] == pytest.approx(answers["predict"], rel=1e-12)
