"""A row gets one score from a file, a data frame, an Arrow table, both signatures and ONNX."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.onnx import onnx_features, onnx_outputs
from tests.support.tables import QUICK, run, write_config
from tfx_boost.errors import DataError, ModelError
from tfx_boost.examples.reading import read_split
from tfx_boost.export.onnx.model import export_onnx
from tfx_boost.serving.layout import PLAN_FILE
from tfx_boost.serving.scoring import score_file
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.transform.arrow_features import ArrowFeatures
from tfx_boost.transform.feature_graph import FeatureGraph, table_transform
from tfx_boost.transform.plan import FeaturePlan

N = 300
WORDS = ["gold", "Zürich", "New York", "Việt Nam", "서울", "true"]
SPELLINGS = [
    str,
    " {}".format,
    "{}\xa0".format,
    lambda word: unicodedata.normalize("NFD", word),
]
DATE_FORMATS = ["%d.%m.%Y", "%m/%d/%Y %I:%M %p", "%d/%m/%y", "%d %b %Y", "%Y-%m-%d %H:%M+02:00"]
FEATURES = [
    {"numeric": "amount", "clip": [100, 8000], "log": True, "z_score": True},
    {"bucketized": "amount"},
    {"categorical": "count"},
    {"indicator": "tier"},
    {"hashed": "tier", "n_buckets": 50},
    {"hashed": "day"},
    {"crossed": ["tier", "count"]},
    {"crossed": ["amount", "tier"]},
    {"date_parts": "day", "parts": ["year", "day_of_year", "minute"]},
    {"text": "tier"},
]


def drawn(seed):
    """Numbers as they are, every cell as a file has it, the file's separator, and the settings."""
    rng = np.random.default_rng(seed)
    amount, count = rng.uniform(0, 9000, N).round(1), rng.integers(0, 5, N)
    tier, day = rng.integers(0, 6, N), pd.to_datetime(rng.integers(0, 10**6, N) + 28e6, unit="m")
    label = amount / 500 + 3 * count + 5 * (tier % 3) + day.month + rng.normal(size=N)
    marks = str.maketrans(",.", ".," if seed % 2 else ",.")
    cells = pd.DataFrame(
        {
            "amount": [f"{value:,.1f}".translate(marks) for value in amount],
            "count": count.astype(str),
            "tier": [rng.choice(SPELLINGS)(WORDS[index]) for index in tier],
            "day": day.strftime(DATE_FORMATS[seed % len(DATE_FORMATS)]),
        }
    )
    gaps = rng.random(cells.shape) < 0.08
    cells = cells.mask(gaps, rng.choice(["", "NA", " ? "], cells.shape))
    numbers = pd.DataFrame({"amount": amount, "count": count}).mask(gaps[:, :2])
    features = [column for column in FEATURES if rng.random() < 0.6]
    if {"bucketized": "amount"} not in features:
        features = [column for column in features if column.get("crossed") != ["amount", "tier"]]
    cells["y"] = [f"{value:.2f}".translate(marks) for value in label]
    return numbers, cells, rng.choice([";", "\t"]), {"columns": features}


def examples_of(rows):
    examples = [tf.train.Example() for _ in range(len(rows))]
    for name, values in rows.items():
        for example, value in zip(examples, values, strict=True):
            feature = example.features.feature[name]
            if isinstance(value, str):
                feature.bytes_list.value.append(value.encode())
            elif name == "amount":
                feature.float_list.value.append(value)
            elif not np.isnan(value):
                feature.int64_list.value.append(int(value))
    return tf.constant([example.SerializeToString() for example in examples])


@pytest.mark.parametrize("seed", range(5))
def test_all_doors_agree_on_drawn_tables_spellings_and_feature_columns(tmp_path, seed):
    numbers, cells, separator, features = drawn(seed)
    cells.to_csv(tmp_path / "rows.csv", sep=separator, index=False)
    config = write_config(
        tmp_path,
        data={"path": "rows.csv", "missing": ["?"]},
        label="y",
        features=features,
        trainer=QUICK,
        retraining={"settle_seconds": 0},
    )
    outcome = run(config)
    assert outcome.status == "pushed", outcome.reason
    model, folder = ServedModel.load(outcome.model), tmp_path / "out" / "serving" / "1"

    def from_a_file(rows):
        rows.to_csv(tmp_path / "new.csv", sep=separator, index=False)
        score_file(model, tmp_path / "new.csv", tmp_path / "scores.parquet")
        return pd.read_parquet(tmp_path / "scores.parquet")["prediction"]

    expected, typed = from_a_file(cells), cells.assign(**numbers).drop(columns="y")
    assert np.std(expected) > 3
    signatures = tf.saved_model.load(str(folder)).signatures
    columns = {name: tf.constant(values.to_numpy()) for name, values in typed.items()}
    for answer in (
        model.predict(cells),
        model.predict(typed),
        model.predict(pa.Table.from_pandas(typed)),
        signatures["predict"](**columns),
        signatures["serving_default"](examples=examples_of(typed)),
    ):
        assert_allclose(answer["prediction"], expected, rtol=1e-6)
    # One row alone seldom shows the decimal mark, or the order of day and month.
    for row in range(25):
        assert from_a_file(cells[row : row + 1]).tolist() == [expected[row]]
        assert model.predict(cells[row : row + 1])["prediction"][row] == expected[row]
    (examples,) = tmp_path.glob("out/artifacts/ExampleGen/examples/*")
    rows = next(read_split(examples, "train"))
    plan = FeaturePlan.model_validate_json((folder / PLAN_FILE).read_bytes())
    (artifact,) = tmp_path.glob("out/artifacts/Transform/transform_graph/*")
    in_tensorflow = table_transform(FeatureGraph(artifact).of_blocks, plan.inputs)
    assert_array_equal(model.features(rows), in_tensorflow(rows))

    # ONNX refuses hashes. It must still agree on every other feature.
    unhashed = [column for column in plan.columns if column.kind not in ("hashed", "crossed")]
    if unhashed != plan.columns:
        with pytest.raises(ModelError, match=r"the (hashed|crossed) column '"):
            export_onnx(folder)
    plan, card = plan.model_copy(update={"columns": unhashed}), model.card
    rows = model.read(cells)
    assert_array_equal(onnx_features(plan, typed, card), ArrowFeatures(plan)(rows))

    for day in ("31/31/2024", "0000-01-01"):
        wrong = typed[:3].assign(day=day)
        with pytest.raises(Exception, match="column 'day' is not a date"):
            onnx_features(plan, wrong, card)
        with pytest.raises(DataError, match=f"'{day}' in column 'day'"):
            model.predict(wrong)
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"{day} in column day"):
            signatures["serving_default"](examples=examples_of(wrong))


def test_serial_dates_fractional_markers_codes_and_mixed_frames(tmp_path):
    rng = np.random.default_rng(0)
    day, age = rng.integers(45000, 45600, N), rng.choice(["20", "40", "-99,9"], N)
    amount, zone = rng.choice(["1,234", "7,25", "1.234,5"], N), rng.choice(["00501", "10001"], N)
    y = day // 100 + 9 * (age == "-99,9") + 5 * (amount == "1,234") + 3 * (zone == "00501")
    age = np.where((age == "-99,9") & (day % 2 == 0), "1e30", age)  # No int64 holds this marker.
    cells = pd.DataFrame({"day": day.astype(str), "age": age, "amount": amount, "zone": zone})
    cells.assign(y=y).to_csv(tmp_path / "rows.csv", sep=";", index=False)
    data = {"path": "rows.csv", "missing": [-99.9, 1e30], "types": {"day": "date"}}
    settings = {"objective": "squared", "retraining": {"settle_seconds": 0}}
    outcome = run(write_config(tmp_path, data=data, label="y", **settings))
    model = ServedModel.load(outcome.model)
    expected = model.predict(cells)["prediction"]
    assert np.abs(expected - y).max() < 2

    numbers = {"20": 20, "40": 40, "-99,9": -99.9, "1,234": 1.234, "7,25": 7.25, "1.234,5": 1234.5}
    typed = cells.replace(numbers | {"1e30": 1e30})
    columns = {name: tf.constant(values.to_numpy()) for name, values in typed.items()}
    signature = tf.saved_model.load(outcome.model).signatures["predict"]
    assert_allclose(signature(**columns)["prediction"], expected, rtol=1e-6)
    assert_allclose(onnx_outputs(export_onnx(outcome.model), typed)["prediction"], expected, 1e-12)
    assert_array_equal(model.predict(pd.concat([typed[:99], cells[99:]]))["prediction"], expected)
    assert model.predict(cells[:0])["prediction"].shape == (0,)
    with pytest.raises(DataError, match="column 'zone' is a number, but the column held codes"):
        model.predict(typed.astype({"zone": int}))
