import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.models import as_table, graph_of, plan_of
from tfx_boost.errors import ConfigError
from tfx_boost.export.requests import serialized_examples
from tfx_boost.transform.dates import date_parts

NAN = np.nan
TRAINING = as_table(
    {
        "amount": [0.1, 2.5, None, -40.0, 1000.0, 0.1, 7.0, 9.0],
        "count": [1, 2**53 - 1, 2**53 - 2, None, 5, 5, 1, 1],
        "zip": [10, 20, 20, None, 30, 20, 10, 20],
        "colour": ["red", "blue", "red", None, "green", "red", "blue", "red"],
        "shade": ["blue", "true", "blue", "blue", None, "true", "blue", "blue"],
        "day": ["2024-02-29", None, *["1969-12-31T23:59:59"] * 6],
        "y": [0, 1] * 4,
    }
)


def features_of(tmp_path, settings, rows=TRAINING, **options):
    plan = plan_of(TRAINING, settings, dates=["day"], **options)
    plan, _, transform = graph_of(plan, TRAINING, tmp_path)
    frame = pd.DataFrame(transform(rows), columns=[feature.name for feature in plan.features])
    return frame, plan


def test_inferred_columns_keep_gaps_large_integers_and_their_own_vocabularies(tmp_path):
    rows = as_table(
        {
            "amount": [0.1, None, -999.0],
            "count": [2**53 - 1, None, -999],
            "zip": [19.6, 10.4, None],
            "colour": ["blue", "never seen", "?"],
            "shade": ["blue", "TRUE", "red"],
            "day": ["2024-02-29", "no date", None],
        }
    )
    found, _ = features_of(tmp_path, {}, rows, markers=["-999", "?"])
    assert_array_equal(found["amount"], [np.float32(0.1), NAN, NAN])
    assert_array_equal(found["count"], [2**53 - 1, NAN, NAN])
    assert_array_equal(found["zip"], [20, 10, NAN])
    assert_array_equal(found["colour"], [1, NAN, NAN])
    assert_array_equal(found["shade"], [0, 1, NAN])
    assert_array_equal(found["day.weekday"], [3, NAN, NAN])


def test_tensorflow_transform_reads_the_artifact_and_gives_the_same_features(tmp_path):
    found, plan = features_of(tmp_path, {})
    output = tft.TFTransformOutput(str(tmp_path))
    assert set(output.raw_feature_spec()) == set(plan.inputs)
    complete = [0, 5, 6, 7]
    raw = {
        name: tf.constant(TRAINING[name].take(complete).to_pylist(), spec.dtype)
        for name, spec in output.raw_feature_spec().items()
    }
    features = output.transform_raw_features(raw)
    assert_array_equal(np.hstack([features["floats"], features["integers"]]), found.iloc[complete])


def test_a_users_own_model_can_hold_the_artifacts_graph(tmp_path):
    names = {"größe (cm)": TRAINING["amount"], "self": TRAINING["zip"], "Self": TRAINING["colour"]}
    table = as_table(names | {"y": TRAINING["y"]}).drop_null()
    _, _, transform = graph_of(plan_of(table), table, tmp_path / "transform")
    output = tft.TFTransformOutput(str(tmp_path / "transform"))
    assert output.transformed_feature_spec() == {
        "floats": tf.io.FixedLenFeature([1], tf.float32),
        "integers": tf.io.FixedLenFeature([2], tf.int64),
    }
    module = tf.Module()
    module.layer = output.transform_features_layer()
    module.features = tf.function(
        lambda examples: module.layer(tf.io.parse_example(examples, output.raw_feature_spec())),
        input_signature=[tf.TensorSpec([None], tf.string)],
        autograph=False,
    )
    tf.saved_model.save(module, str(tmp_path / "own"))
    features = tf.saved_model.load(str(tmp_path / "own")).features(serialized_examples(table))
    assert_array_equal(np.hstack([features["floats"], features["integers"]]), transform(table))


def test_a_word_is_one_category_however_programs_spell_it(tmp_path):
    table = as_table(
        {
            "city": ["New York", "New York", "New York", "San\xa0José", "San\xa0José", "Rome"],
            "old": ["true", "true", "true", "true", "false", "false"],
            "new": ["FALSE", "FALSE", "FALSE", "FALSE", "TRUE", "TRUE"],
            "y": [0, 1] * 3,
        }
    )
    _, _, transform = graph_of(plan_of(table), table, tmp_path)
    rows = {"city": ["New\xa0York", "San José"], "old": ["TRUE", "False"], "new": ["false", "true"]}
    assert_array_equal(transform(as_table(rows)), [[0, 0, 0], [1, 1, 1]])


def test_declared_columns_match_numpy(tmp_path):
    columns = [
        {"numeric": "amount", "clip": [-10, 100], "log": True, "z_score": True},
        {"bucketized": "amount", "boundaries": [5, 0.1]},
        {"bucketized": "zip", "n_buckets": 2},
        {"categorical": "zip", "max_size": 2},
        {"indicator": "colour", "vocabulary": ["green", "red"]},
        {"hashed": "shade", "n_buckets": 97},
        {"crossed": ["amount", "colour"], "n_buckets": 10**6},
    ]
    found, plan = features_of(tmp_path, {"include": [], "columns": columns})
    clipped = np.clip(TRAINING["amount"].to_numpy(), -10, 100)
    logged = np.sign(clipped) * np.log1p(np.abs(clipped))
    assert_allclose(found["amount"], (logged - np.nanmean(logged)) / np.nanstd(logged), rtol=1e-5)
    assert_array_equal(found["amount.bucket"], [1, 1, NAN, 0, 2, 1, 2, 2])
    assert_array_equal(found["zip.bucket"], [0, 1, 1, NAN, 1, 1, 0, 1])
    assert_array_equal(found["zip"], [1, 0, 0, NAN, NAN, 0, 1, 0])
    assert_array_equal(found["colour=red"], [1, NAN, 1, NAN, 0, 1, NAN, 1])
    hashes = tf.strings.to_hash_bucket_fast(["blue", "true"], 97).numpy()
    assert_array_equal(found["shade"][[0, 1, 4]], [*hashes, NAN])
    assert_array_equal(pd.factorize(found["amount x colour"])[0], [0, 1, -1, -1, 2, 0, 3, 4])
    assert plan.sources[-1] == ["amount", "colour"]


def with_analyzers(inputs):
    assert inputs["shade"].dtype == tf.string
    return {
        "scaled": tft.scale_to_z_score(inputs["amount"]),
        "colour_id": tft.compute_and_apply_vocabulary(inputs["colour"], top_k=2),
        "pair": tf.concat([inputs["zip"], inputs["zip"] * inputs["amount"]], axis=1),
    }


def peeking(inputs):
    return {"answer": inputs["y"]}


def test_own_preprocessing_fn_runs_analyzers_that_skip_gaps(tmp_path):
    found, plan = features_of(tmp_path, {"preprocessing_fn": f"{__name__}.with_analyzers"})
    amount = TRAINING["amount"].to_numpy()
    assert_allclose(found["scaled"], (amount - np.nanmean(amount)) / np.nanstd(amount), rtol=1e-5)
    assert_array_equal(found["colour_id"], [0, 1, 0, NAN, NAN, 0, 1, 0])
    assert_array_equal(found["pair[0]"], TRAINING["zip"].to_numpy())
    assert [feature.n_categories for feature in plan.features] == [2, 0, 0, 0]
    assert plan.sources == [["colour"], ["amount", "zip"], ["amount", "zip"], ["amount"]]
    assert list(plan.inputs) == ["amount", "zip", "colour"]


def test_own_preprocessing_fn_cannot_see_the_label(tmp_path):
    with pytest.raises(ConfigError, match="reads 'y'"):
        features_of(tmp_path, {"preprocessing_fn": f"{__name__}.peeking"})


def with_a_slip(inputs):
    return {"scaled": inputs["amount"] * {"euro": 1.0}["pound"]}


def test_a_key_error_of_the_function_itself_is_not_blamed_on_a_column(tmp_path):
    with pytest.raises(KeyError, match="pound"):
        features_of(tmp_path, {"preprocessing_fn": f"{__name__}.with_a_slip"})


@given(
    st.lists(
        st.tuples(
            st.datetimes(pd.Timestamp("1700-01-01"), pd.Timestamp("2250-01-01")),
            st.sampled_from(
                ["%F", "%F %H:%M", "%FT%T", "%FT%T.%fZ", "%FT%T-05:30", "%FT%R+0100", "%F %T+11"]
            ),
        ),
        min_size=1,
    )
)
def test_date_parts_match_pandas(moments):
    texts = [moment.strftime(spelling) for moment, spelling in moments]
    parts, is_date = date_parts(tf.constant(texts))
    times = pd.DatetimeIndex([pd.to_datetime(text, utc=True) for text in texts])
    assert is_date.numpy().all()
    assert_array_equal(parts.pop("time"), times.asi8 // 10**9)
    for name, values in parts.items():
        assert_array_equal(values, getattr(times, name))


def test_every_day_of_four_centuries_has_its_calendar_date():
    days = pd.date_range("1800-01-01", "2200-12-31")
    parts, _ = date_parts(tf.constant(pa.array(days.date).cast(pa.string()).to_pylist()))
    for name in ("year", "month", "day", "day_of_year"):
        assert_array_equal(parts[name], getattr(days, name))
