"""What a schema drops is what TensorFlow Transform would not parse."""

import numpy as np
import pytest
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata.schema_utils import schema_as_feature_spec

from tests.support.models import as_table, plan_of
from tfx_boost.errors import ConfigError
from tfx_boost.transform.schema import treatments
from tfx_boost.transform.warm_start import extend_plan

ROWS = np.arange(40)
TABLE = as_table({"n": ROWS % 5, "word": np.where(ROWS % 3, "a", "b"), "y": ROWS / 7})


def test_absent_and_deprecated_features_are_dropped():
    schema = schema_pb2.Schema()
    schema.feature.add(name="old", type=schema_pb2.INT, deprecated=True)
    for name, stage in schema_pb2.LifecycleStage.items():
        if name != "VALIDATION_DERIVED":
            schema.feature.add(name=name, type=schema_pb2.INT, lifecycle_stage=stage)
    types = dict.fromkeys(["absent", *(feature.name for feature in schema.feature)], "integer")
    dropped = types.keys() - schema_as_feature_spec(schema).feature_spec.keys()
    assert treatments(schema, types) == dict.fromkeys(dropped, "dropped")


def test_numbers_that_the_schema_has_as_text_are_categories():
    schema = schema_pb2.Schema(feature=[{"name": "n", "type": "BYTES"}])
    plan = plan_of(TABLE, schema=treatments(schema, {"n": "integer", "word": "text"}))
    assert [(feature.name, feature.n_categories) for feature in plan.features] == [("n", 5)]


@pytest.mark.parametrize(
    ("schema", "features", "problem"),
    [
        ({"word": "integer"}, {}, "'word' as a number, but it was read as text"),
        ({"n": "dropped"}, {"columns": [{"bucketized": "n"}]}, "'n', but the schema drops it"),
    ],
)
def test_a_schema_that_cannot_be_followed_is_an_error(schema, features, problem):
    with pytest.raises(ConfigError, match=problem):
        plan_of(TABLE, features, schema=schema)


def test_a_warm_start_does_not_keep_a_feature_that_the_schema_changed():
    assert not extend_plan(plan_of(TABLE), plan_of(TABLE, schema={"n": "category"})).extends_serving
