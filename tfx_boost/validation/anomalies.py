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
from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatistics

from tfx_boost.validation.findings import Distance, Finding, Kind
from tfx_boost.validation.profile import profiles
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


def distances(old: DatasetFeatureStatistics, new: DatasetFeatureStatistics) -> dict[str, Distance]:
    """By column: Jensen-Shannon for numbers and L-infinity for categories.

    TFDV gives 0 for the measure that does not suit a column, so the type chooses it.
    """
    before, schema = profiles(old), Schema()
    is_text = {}
    for name, now in profiles(new).items():
        was = before.get(name)
        if was and was.present and now.present and was.is_text == now.is_text:
            is_text[name] = now.is_text
            kind = BYTES if now.is_text else INT if now.is_integer else FLOAT
            comparator = schema.feature.add(name=name, type=kind).drift_comparator
            measure = (
                comparator.infinity_norm if now.is_text else comparator.jensen_shannon_divergence
            )
            measure.threshold = 1
    found = tfdv.validate_statistics(as_list(new), schema, previous_statistics=as_list(old))
    return {
        info.path.step[0]: Distance(
            measure="l_infinity" if is_text[info.path.step[0]] else "jensen_shannon",
            value=info.drift_measurements[0].value,
        )
        for info in found.drift_skew_info
        if info.drift_measurements
    }


def broken_constraints(
    statistics: DatasetFeatureStatistics,
    schema: Schema,
    where: str,
    previous: DatasetFeatureStatistics | None,
) -> Iterator[Finding]:
    """The schema's anomalies, apart from new columns and numbers that changed their kind."""
    schema = Schema.FromString(schema.SerializeToString())
    columns = profiles(statistics)
    for feature in schema.feature:
        column = columns.get(feature.name)
        if column and not column.is_text and feature.type in (INT, FLOAT):
            _follow_number_type(feature, column.is_integer)
    found = tfdv.validate_statistics(
        as_list(statistics), schema, previous_statistics=previous and as_list(previous)
    )
    for _, anomaly in sorted(found.anomaly_info.items()):
        reasons = [
            reason for reason in anomaly.reason if reason.type != AnomalyInfo.SCHEMA_NEW_COLUMN
        ]
        if reasons:
            yield Finding(
                column=anomaly.path.step[0],
                kind="schema",
                stops=anomaly.severity == AnomalyInfo.ERROR,
                where=where,
                expected="what the schema allows",
                found="otherwise",
                remedy=" ".join(reason.description.strip() for reason in reasons),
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
