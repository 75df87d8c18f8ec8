"""The schema, inferred or the user's, in SchemaGen's layout."""

from functools import lru_cache
from pathlib import Path

import tensorflow_data_validation as tfdv
from google.protobuf import text_format
from tensorflow_metadata.proto.v0.schema_pb2 import Feature, Schema, StructDomain
from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatistics

from tfx_boost.config.validation import ValidationSettings, read_schema_file
from tfx_boost.errors import ConfigError
from tfx_boost.readers.source import MAX_DEPTH
from tfx_boost.storage.location import locate
from tfx_boost.validation.statistics import as_list, read_statistics

SCHEMA_FILE = "schema.pbtxt"


def write_schema(statistics_uri: Path, out_uri: Path, settings: ValidationSettings) -> Schema:
    if settings.schema_path:
        schema = read_users_schema(settings.schema_path)
        # The user's may list only what it constrains, and Transform drops what a schema lacks.
        listed = {feature.name for feature in schema.feature}
        for feature in infer_schema(read_statistics(statistics_uri)).feature:
            if feature.name not in listed:
                schema.feature.add(name=feature.name, type=feature.type)
    else:
        schema = infer_schema(read_statistics(statistics_uri))
    out_uri.mkdir(parents=True, exist_ok=True)
    text = text_format.MessageToString(schema, as_utf8=True)
    (out_uri / SCHEMA_FILE).write_text(text, encoding="utf-8")
    return schema


def read_users_schema(location: str) -> Schema:
    schema = _parse(read_schema_file(locate(location)), location)
    _check_whole(schema, location)
    return schema


def read_schema(uri: Path) -> Schema:
    path = Path(uri) / SCHEMA_FILE
    return Schema.FromString(_serialized(path.read_bytes(), str(path)))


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


def _check_whole(schema: Schema, path: str) -> None:
    """TFDV would pass all data against an empty schema, and blame the data for the other gaps."""
    if not schema.feature:
        raise ConfigError(f"The schema {path} has no feature, so it would check nothing.")
    domains = {it.name for it in (*schema.string_domain, *schema.int_domain, *schema.float_domain)}
    for feature in schema.feature:
        if feature.HasField("domain") and feature.domain not in domains:
            raise ConfigError(
                f"The schema {path} gives {feature.name!r} the domain {feature.domain!r}, and has "
                "no string_domain of that name."
            )
        if not feature.type and is_constrained(feature):
            raise ConfigError(f"The schema {path} gives {feature.name!r} no type, such as INT.")


@lru_cache(maxsize=1)
def _serialized(content: bytes, path: str) -> bytes:
    """Several steps read the schema, and its text is slow to parse when the table is wide."""
    return bytes(_parse(content, path).SerializeToString())


def _parse(content: bytes, path: str) -> Schema:
    try:
        schema = text_format.Parse(content.decode("utf-8-sig"), Schema())
        if not _is_deeper(schema, MAX_DEPTH):
            return schema
    except (UnicodeError, text_format.ParseError) as error:
        raise ConfigError(f"The schema {path} cannot be read: {str(error)[:500]}") from None
    except RecursionError:
        pass
    raise ConfigError(
        f"The schema {path} is nested deeper than the limit of {MAX_DEPTH} levels. Name a nested "
        "column as `a.b`."
    )


def _is_deeper(message: Schema | StructDomain, levels: int) -> bool:
    """By way of `struct_domain`, which is how a schema holds another."""
    structs = [it.struct_domain for it in message.feature if it.HasField("struct_domain")]
    return levels < 0 or any(_is_deeper(struct, levels - 2) for struct in structs)
