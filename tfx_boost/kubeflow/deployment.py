"""Puts a compiled pipeline on a Kubeflow cluster. Doing it twice changes nothing."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tfx_boost.config.cron import weekdays
from tfx_boost.config.pipeline import Config
from tfx_boost.errors import ConfigError, TfxBoostError
from tfx_boost.kubeflow.contract import kubernetes_name, run_parameters

_ENDED = {"SUCCEEDED", "FAILED", "CANCELED", "SKIPPED"}


def deploy(
    client: Any, config: Config, spec: Path, once: bool, monitors: bool = False
) -> Iterator[str]:
    """Upload `spec`, then schedule it or start one run. Yields what it did, in sentences."""
    name = kubernetes_name(config.monitor.pipeline_name(config.name) if monitors else config.name)
    settings, line = config.kubeflow, config.monitor.schedule if monitors else config.schedule
    version_name = f"{name}-{_digest(spec.read_text('utf-8'))}"
    namespace = _namespace(client, settings.namespace)
    pipeline = _named(name, _all(client.list_pipelines, "pipelines", namespace=namespace))
    owner = f"the monitor of {config.name}" if monitors else config.name
    _check_experiment(client, name, namespace, owner)

    experiment = client.create_experiment(name, namespace=namespace)
    pipeline = pipeline or client.upload_pipeline(str(spec), name, namespace=namespace)
    pipeline_id = pipeline.pipeline_id
    versions = _all(client.list_pipeline_versions, "pipeline_versions", pipeline_id=pipeline_id)
    version = _named(version_name, versions)
    if version is None:
        version = client.upload_pipeline_version(str(spec), version_name, pipeline_id=pipeline_id)
        yield f"Uploaded version {version_name}."

    run = {
        "experiment_id": experiment.experiment_id,
        "job_name": name,
        "pipeline_id": pipeline_id,
        "version_id": version.pipeline_version_id,
        "params": run_parameters(config, monitors),
        # Open-source Kubeflow ignores a root that is named in the spec.
        "pipeline_root": settings.pipeline_root,
        "service_account": settings.service_account,
    }
    if once or line is None:
        started = client.run_pipeline(**run | {"job_name": f"{name} {time.strftime('%F %T')}"})
        yield f"Started run {started.run_id}."
    if not once:
        yield from _replace_schedule(client, run, line, owner)


def _namespace(client: Any, configured: str | None) -> str | None:
    """kfp's client falls back on its own for experiments, but would upload a shared pipeline."""
    namespace = configured or client.get_user_namespace() or None
    if namespace is None and client.get_kfp_healthz().multi_user:
        raise ConfigError(
            "This Kubeflow has several users. Set `kubeflow.namespace` to your profile's namespace."
        )
    return namespace


def _check_experiment(client: Any, name: str, namespace: str | None, owner: str) -> None:
    """Reading what a deployment will change shows a missing permission before the first change."""
    experiment = _named(name, _all(client.list_experiments, "experiments", namespace=namespace))
    if experiment and experiment.storage_state == "ARCHIVED":
        raise TfxBoostError(f"The experiment {name!r} is archived. Restore it, or change `name`.")
    client.list_recurring_runs(page_size=1, namespace=namespace)
    client.list_runs(page_size=1, namespace=namespace)
    for schedule in _our_schedules(client, experiment.experiment_id, name) if experiment else ():
        if (other := schedule.description.partition(" for ")[2]) not in ("", owner):
            raise ConfigError(
                f"Kubeflow knows this pipeline as {name!r}, and has the schedule of {other} under "
                "that name. Change `name`, or delete that schedule."
            )


def _our_schedules(client: Any, experiment_id: str, name: str) -> list[Any]:
    return [
        found
        for found in _all(client.list_recurring_runs, "recurring_runs", experiment_id=experiment_id)
        if found.display_name == name and (found.description or "").startswith("tfx-boost ")
    ]


def _named(name: str, candidates: Iterator[Any]) -> Any:
    return next((found for found in candidates if found.display_name == name), None)


def six_field_cron(line: str) -> str:
    """Kubeflow reads seconds first, even from five fields, and has no weekday 7."""
    *fields, weekday = line.split()
    if not weekday.startswith("*"):
        weekday = ",".join(map(str, weekdays(line)))
    return " ".join(["0", *fields, weekday])


def _replace_schedule(
    client: Any, run: dict[str, Any], line: str | None, owner: str
) -> Iterator[str]:
    """Kubeflow cannot update a recurring run, and deleting one kills its run in progress."""
    experiment = {"experiment_id": run["experiment_id"]}
    mark = f"tfx-boost {_digest(json.dumps([run, line]))} for {owner}"
    ours = _our_schedules(client, run["experiment_id"], run["job_name"])
    wanted = next((found for found in ours if found.description == mark), None)
    if wanted is None and line is not None:
        wanted = client.create_recurring_run(
            **run,
            description=mark,
            cron_expression=six_field_cron(line),
            no_catchup=True,
            max_concurrency=1,
            enabled=False,
        )
    outdated = [found for found in ours if found is not wanted]
    for old in outdated:
        if old.status == "ENABLED":
            client.disable_recurring_run(old.recurring_run_id)
            yield f"Disabled the earlier schedule {old.recurring_run_id}."
    if wanted is not None:
        if wanted.status == "ENABLED":
            yield f"The schedule {line!r} is up to date."
        else:
            client.enable_recurring_run(wanted.recurring_run_id)
            yield f"Scheduled for {line!r}, in the cluster's time zone."

    # One that was enabled until now may have started a run that is not listed yet.
    if idle := {old.recurring_run_id for old in outdated if old.status != "ENABLED"}:
        runs = _all(client.list_runs, "runs", **experiment)
        for old_id in sorted(idle - {r.recurring_run_id for r in runs if r.state not in _ENDED}):
            client.delete_recurring_run(old_id)
            yield f"Deleted the idle schedule {old_id}."


def _all(list_page: Callable[..., Any], field: str, **arguments: Any) -> Iterator[Any]:
    token = ""
    while True:
        page = list_page(page_token=token, page_size=100, **arguments)
        yield from getattr(page, field) or []
        if not (token := page.next_page_token):
            return


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
