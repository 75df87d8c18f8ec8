"""The schema, inferred or the user's, in SchemaGen's layout."""

from pathlib import Path

import tensorflow_data_validation as tfdv
from google.protobuf import text_format
from tensorflow_metadata.proto.v0.schema_pb2 import Feature, Schema
from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatistics

from tfx_boost.config.validation import ValidationSettings
from tfx_boost.errors import ConfigError
from tfx_boost.tables.location import locate
from tfx_boost.validation.statistics import as_list, read_statistics

SCHEMA_FILE = "schema.pbtxt"


def write_schema(statistics_uri: Path, out_uri: Path, settings: ValidationSettings) -> Schema:
    if settings.schema_path:
        schema = _parse(settings.schema_path)
    else:
        schema = infer_schema(read_statistics(statistics_uri))
    out_uri.mkdir(parents=True, exist_ok=True)
    (out_uri / SCHEMA_FILE).write_text(text_format.MessageToString(schema), encoding="utf-8")
    return schema


def read_schema(uri: Path) -> Schema:
    return _parse(str(Path(uri) / SCHEMA_FILE))


def infer_schema(statistics: DatasetFeatureStatistics) -> Schema:
    """TFDV's schema without the constraints that ordinary data breaks, for a user to tighten.

    As inferred, one blank in a column that was complete, or one new category, is an anomaly.
    """
    schema = tfdv.infer_schema(as_list(statistics), infer_feature_shape=False)
    for feature in schema.feature:
        feature.presence.Clear()
        feature.presence.min_count = 0
        feature.value_count.min = feature.value_count.max = 1
        if feature.HasField("domain"):
            feature.distribution_constraints.min_domain_mass = 0
        else:
            feature.ClearField("domain_info")
    return schema


def is_constrained(feature: Feature) -> bool:
    """Whether the feature asks for more than `infer_schema` does."""
    fields = {field.name for field, _ in feature.ListFields()}
    if feature.HasField("domain") and feature.distribution_constraints.min_domain_mass == 0:
        fields -= {"domain", "distribution_constraints"}
    required = feature.presence.min_count or feature.presence.min_fraction
    return bool(required or fields - {"name", "type", "presence", "value_count"})


def is_edited(schema: Schema, train: DatasetFeatureStatistics) -> bool:
    """Whether someone chose its constraints. A stock SchemaGen's merely describe `train`."""
    return any(map(is_constrained, schema.feature)) and all(
        schema != tfdv.infer_schema(as_list(train), infer_feature_shape=shaped)
        for shaped in (True, False)
    )


def _parse(path: str) -> Schema:
    try:
        return text_format.Parse(locate(path).read_text(encoding="utf-8-sig"), Schema())
    except (OSError, UnicodeError, text_format.ParseError) as error:
        raise ConfigError(f"The schema {path} cannot be read: {error}") from None
