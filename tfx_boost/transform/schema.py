"""What a TFDV schema asks of the features."""

from typing import Literal

from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_boost.config.data import ColumnType
from tfx_boost.contract.words import column_name

Treatment = Literal["dropped", "category", "float", "integer"]

_STAGES_IN_USE = (schema_pb2.UNKNOWN_STAGE, schema_pb2.BETA, schema_pb2.PRODUCTION)


def treatments(schema: schema_pb2.Schema, types: dict[str, ColumnType]) -> dict[str, Treatment]:
    """For each column that the schema does not take as it was read."""
    features = {column_name(it.name): it for it in schema.feature}
    found: dict[str, Treatment] = {}
    for name, kind in types.items():
        feature, is_number = features.get(name), kind in ("integer", "float")
        if feature is None or feature.deprecated or feature.lifecycle_stage not in _STAGES_IN_USE:
            found[name] = "dropped"
        elif is_number and (feature.type == schema_pb2.BYTES or feature.int_domain.is_categorical):
            found[name] = "category"
        elif feature.type == schema_pb2.FLOAT and kind != "float":
            found[name] = "float"
        elif feature.type == schema_pb2.INT and not is_number:
            found[name] = "integer"
    return found
