"""What TFDV's validator says, and the gate's findings in ExampleValidator's layout."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies, AnomalyInfo
from tensorflow_metadata.proto.v0.schema_pb2 import (
    BYTES,
    FLOAT,
    INT,
    Feature,
    FloatDomain,
    IntDomain,
    Schema,
)
from tensorflow_metadata.proto.v0.statistics_pb2 import (
    DatasetFeatureStatistics,
    DatasetFeatureStatisticsList,
)

from tfx_boost.validation.columns import Columns
from tfx_boost.validation.findings import Finding, Kind
from tfx_boost.validation.schema import is_constrained
from tfx_boost.validation.statistics import as_list

_TYPES: dict[Kind, int] = {
    "lost_column": AnomalyInfo.SCHEMA_MISSING_COLUMN,
    "changed_type": AnomalyInfo.UNEXPECTED_DATA_TYPE,
    "widened": AnomalyInfo.UNEXPECTED_DATA_TYPE,
    "unlabelled": AnomalyInfo.FEATURE_TYPE_LOW_FRACTION_PRESENT,
    "missing_values": AnomalyInfo.FEATURE_TYPE_LOW_FRACTION_PRESENT,
    "unseen_categories": AnomalyInfo.ENUM_TYPE_UNEXPECTED_STRING_VALUES,
    "new_column": AnomalyInfo.SCHEMA_NEW_COLUMN,
}


def broken_constraints(
    columns: Columns, schema: Schema, where: str, previous: Columns
) -> Iterator[Finding]:
    """TFDV's anomalies in the columns that both the schema and the data have."""
    # TFDV's time grows with the square of the columns, so it gets those that can fail.
    limited = Schema()
    limited.string_domain.extend(schema.string_domain)
    limited.default_environment.extend(schema.default_environment)
    for feature in schema.feature:
        column = columns.get(feature.name)
        if column and (is_constrained(feature) or column.is_text != (feature.type == BYTES)):
            limited.feature.append(feature)
            if not column.is_text and feature.type in (INT, FLOAT):
                _follow_number_type(limited.feature[-1], column.is_integer)
    if not limited.feature:
        return
    found = tfdv.validate_statistics(
        _described(columns, limited), limited, previous_statistics=_described(previous, limited)
    )
    for _, anomaly in sorted(found.anomaly_info.items()):
        yield Finding(
            column=anomaly.path.step[0],
            kind="schema",
            stops=anomaly.severity == AnomalyInfo.ERROR,
            where=where,
            expected="what the schema allows",
            found=anomaly.short_description.lower(),
            remedy=" ".join(reason.description.strip() for reason in anomaly.reason),
        )


def write_anomalies(out_uri: Path, split: str, schema: Schema, findings: Iterable[Finding]) -> None:
    anomalies = Anomalies(baseline=schema, anomaly_name_format=Anomalies.SERIALIZED_PATH)
    for finding in findings:
        anomaly = anomalies.anomaly_info[finding.column]
        anomaly.path.step[:] = [finding.column]
        severity = AnomalyInfo.ERROR if finding.stops else AnomalyInfo.WARNING
        anomaly.severity = max(anomaly.severity, severity)
        title = finding.kind.replace("_", " ").capitalize()
        anomaly.reason.add(
            type=_TYPES.get(finding.kind, AnomalyInfo.UNKNOWN_TYPE),
            short_description=title,
            description=finding.message,
        )
        anomaly.short_description = title if len(anomaly.reason) == 1 else "Multiple errors"
        anomaly.description = f"{anomaly.description} {finding.message}".lstrip()
    folder = out_uri / f"Split-{split}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SchemaDiff.pb").write_bytes(anomalies.SerializeToString(deterministic=True))


def _described(columns: Columns, schema: Schema) -> DatasetFeatureStatisticsList | None:
    """The statistics of the schema's columns, if there are any."""
    chosen = [columns[feature.name] for feature in schema.feature if feature.name in columns]
    if not chosen:
        return None
    features = [column.feature for column in chosen]
    return as_list(DatasetFeatureStatistics(num_examples=chosen[0].rows, features=features))


def _follow_number_type(feature: Feature, is_integer: bool) -> None:
    """Let integers be floats and floats whole, within the same bounds."""
    if feature.HasField("float_domain") and is_integer:
        bounds, rounded = feature.float_domain, {"min": math.ceil, "max": math.floor}
        limits = {
            end: rounded[end](getattr(bounds, end))
            for end in rounded
            if bounds.HasField(end) and abs(getattr(bounds, end)) < 2**63
        }
        feature.int_domain.CopyFrom(IntDomain(**limits))
    elif feature.HasField("int_domain") and not is_integer:
        bounds = feature.int_domain
        limits = {end: getattr(bounds, end) for end in ("min", "max") if bounds.HasField(end)}
        feature.float_domain.CopyFrom(FloatDomain(**limits))
    feature.type = INT if is_integer else FLOAT
