"""A check of a registry's version: its rows, report, record and alarm. It needs no TFX."""

import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfx_boost.config.data import ORIGIN, DataSettings
from tfx_boost.config.pipeline import Config
from tfx_boost.config.validation import ValidationSettings
from tfx_boost.errors import ConfigError, DataError, ModelError
from tfx_boost.examples.spans import select_files
from tfx_boost.monitoring.check import check_rows
from tfx_boost.monitoring.pushed_model import PushedModel
from tfx_boost.monitoring.results import HEADLINES, Monitoring
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.fetching import fetch_table
from tfx_boost.registry import registry as entry
from tfx_boost.registry.actor import current_actor, storable
from tfx_boost.registry.monitoring_log import MonitoringLog, MonitorRecord, look_of
from tfx_boost.registry.notification import notify
from tfx_boost.registry.output_folder import own_folders
from tfx_boost.registry.registry import Registry, open_registry
from tfx_boost.report.monitoring import Point, write_monitoring_report
from tfx_boost.runtime.imports import importing_quickly
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.user_rows import fitted_to, open_rows, reading_settings
from tfx_boost.storage.atomic import copy_folder

if TYPE_CHECKING:
    from tensorflow_metadata.proto.v0.schema_pb2 import Schema


def monitor(
    config: Config,
    source: str | None = None,
    *,
    query: str | None = None,
    version: int | None = None,
    against: int | None = None,
    data: Mapping[str, Any] | None = None,
) -> MonitorRecord:
    """Check live rows against a version, by default the serving one, and record the result.

    An alarm raises no error. It is the record's `status`, and `notify` is told of it.

    Args:
        config: The pipeline's, as `load_config` gives it.
        source: Anything that `predict` takes. By default, what the `monitor` section names.
        query: The `SELECT`, if `source` is a database.
        version: The version to check, if not the serving one.
        against: Another version, to compare with on the same rows.
        data: Settings of the `data` section that differ from those of the training files.

    Returns:
        The record, whose `status` is `healthy`, `invalid_data` or `decayed`.

    Raises:
        TfxBoostError: If the rows cannot be read, or the version does not exist.

    Example:
        >>> record = monitor(load_config("churn.yaml"), "live.csv")
        >>> record.status, record.scores["auc"].value
    """
    if query and source is None:
        source = config.monitor.database or config.data.database
        if source is None:
            raise ConfigError("Name the database that the query is for.")
    if source is None and not config.monitor.has_rows:
        raise ConfigError("Name the rows to check, or set `monitor.path` in the config.")
    given = {key: value for key, value in (data or {}).items() if key not in ORIGIN}
    if query:
        given["query"] = query
    try:
        return _monitor(config, source, given, version, against)
    except Exception as error:
        if source is None:  # Nobody may be watching. The error's text could quote rows.
            body = f"The check ended in an error ({type(error).__name__}). Its log has the cause."
            notify(config, f"{config.name}: monitoring failed", body)
        raise


def _monitor(
    config: Config,
    source: str | None,
    given: dict[str, Any],
    version: int | None,
    against: int | None,
) -> MonitorRecord:
    registry = open_registry(config.project)
    if version is None and (version := registry.state().version) is None:
        raise ModelError(f"{registry.serving.path} holds no model yet. Run the pipeline first.")
    if against == version:
        raise ConfigError(f"Version {version} is the one being checked. Compare it with another.")
    log = MonitoringLog(registry)
    earlier = log.recent()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        pushed = open_version(registry, version, config.validation, scratch)
        other = None
        if against is not None:
            other = open_version(registry, against, config.validation, scratch)
        card = pushed.model.card
        files, settings = (
            _configured_rows(config, card, given, scratch)
            if source is None
            else open_rows(card, source, given, scratch)
        )
        result = check_rows(
            pushed,
            files,
            settings,
            scratch,
            settings=config.evaluation,
            tolerance=config.monitor.tolerance,
            other=other,
            schema=users_schema(config.validation),
            look_of=partial(look_of, version=version, earlier=earlier),
        )
    named = files[0].name if len(files) == 1 else settings.origin
    record = MonitorRecord.of(
        result, version=version, source=storable(named), actor=current_actor(config)
    )
    write = partial(write_check_report, config.name, result, earlier)
    record = log.add(record, write, config.monitor.keep_reports)
    if record.exit_code:
        subject = f"{config.name}: {HEADLINES[record.status].lower()} (version {version})"
        failures = notify(config, subject, f"{_alarm(record)}\nReport: {record.report}")
        record = record.model_copy(update={"notes": [*failures, *record.notes]})
    return record


def write_check_report(
    name: str,
    result: Monitoring,
    earlier: Sequence[MonitorRecord],
    record: MonitorRecord,
    path: Path,
) -> None:
    points = [Point.model_validate(it.model_dump()) for it in (*earlier, record)]
    write_monitoring_report(name, result, points, str(record.actor or ""), path)


def users_schema(settings: ValidationSettings) -> "Schema | None":
    if settings.schema_path is None:
        return None
    with importing_quickly():
        from tfx_boost.validation.schema import read_users_schema  # It imports TFDV.
    return read_users_schema(settings.schema_path)


def _alarm(record: MonitorRecord) -> str:
    """The findings' own sentences quote values, which must not leave in a message."""
    if record.status == "decayed":
        return record.reason
    found = [f"{kind.replace('_', ' ')} in {column!r}" for column, kind in record.findings[:10]]
    return f"The live rows are broken: {', '.join(found) or 'their labels cannot be used'}."


def open_version(
    registry: Registry, version: int, settings: ValidationSettings, scratch: Path
) -> PushedModel:
    folder = scratch / f"version-{version}"
    if push := next((it for it in registry.newest_first() if it.version == version), None):
        registry.files(push).copy_to(folder)
    elif version in registry.serving.versions():
        if (state := registry.state()).has_damaged_push:
            raise ModelError(f"Version {version} cannot be checked. {' '.join(state.damaged)}")
        copy_folder(registry.serving[version], folder / entry.MODEL)
    else:
        raise ModelError(f"There is no version {version}. `tfx-boost history` lists them.")
    if not (folder / entry.MODEL).exists():
        raise ModelError(f"The model of version {version} has been deleted, or is damaged.")
    for part in (entry.STATISTICS, entry.EVALUATION):
        # Going on without it would turn an alarm off.
        if push and not (folder / part).exists():
            raise ModelError(
                f"Version {version} cannot be checked: {registry.folder(push.number) / part} is "
                "damaged or missing. Put it back from a backup, or push a new model."
            )
    return PushedModel.load(
        f"version {version}",
        folder / entry.MODEL,
        settings,
        statistics=folder / entry.STATISTICS,
        evaluation=folder / entry.EVALUATION,
        explanations=folder / entry.EXPLANATIONS,
    )


def _configured_rows(
    config: Config, card: ModelCard, given: dict[str, Any], scratch: Path
) -> tuple[list[DataFile], DataSettings]:
    """The query's rows, or the newest spans that are finished, chosen as a run chooses its own."""
    live = config.monitor
    if live.path is None:
        database = str(live.database or config.data.database)
        return open_rows(card, database, {"query": live.query} | given, scratch)
    settings = reading_settings(card, live.path, given)
    window = config.retraining.model_copy(update={"window": live.window})
    selection = select_files(settings, window, own_folders(config))
    if not selection.files:
        raise DataError(
            f"{selection.unfinished[0]} is still being written. Check when it is whole."
        )
    delta = selection.version_and_window(live.path)
    files = fetch_table(settings, live.path, selection.files, scratch, delta=delta)
    return files, fitted_to(files, settings, given)
