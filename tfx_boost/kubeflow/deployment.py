"""Puts a compiled pipeline on a Kubeflow cluster. Doing it twice changes nothing."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tfx_boost.config.cron import weekdays
from tfx_boost.config.pipeline import Config
from tfx_boost.kubeflow.contract import kubernetes_name, run_parameters

_ENDED = {"SUCCEEDED", "FAILED", "CANCELED", "SKIPPED"}


def deploy(
    client: Any, config: Config, spec: Path, once: bool, monitors: bool = False
) -> Iterator[str]:
    """Upload `spec`, then schedule it or start one run. Yields what it did, in sentences."""
    name = kubernetes_name(config.monitor.pipeline_name(config.name) if monitors else config.name)
    settings, line = config.kubeflow, config.monitor.schedule if monitors else config.schedule
    version_name = f"{name}-{_digest(spec.read_text('utf-8'))}"
    pipelines = _all(client.list_pipelines, "pipelines", namespace=settings.namespace)
    pipeline = next((found for found in pipelines if found.display_name == name), None)
    pipeline = pipeline or client.upload_pipeline(str(spec), name, namespace=settings.namespace)
    pipeline_id = pipeline.pipeline_id
    versions = _all(client.list_pipeline_versions, "pipeline_versions", pipeline_id=pipeline_id)
    version = next((found for found in versions if found.display_name == version_name), None)
    if version is None:
        version = client.upload_pipeline_version(str(spec), version_name, pipeline_id=pipeline_id)
        yield f"Uploaded version {version_name}."

    experiment = client.create_experiment(name, namespace=settings.namespace)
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
        yield from _replace_schedule(client, run, line)


def six_field_cron(line: str) -> str:
    """Kubeflow reads seconds first, even from five fields, and has no weekday 7."""
    *fields, weekday = line.split()
    if not weekday.startswith("*"):
        weekday = ",".join(map(str, weekdays(line)))
    return " ".join(["0", *fields, weekday])


def _replace_schedule(client: Any, run: dict[str, Any], line: str | None) -> Iterator[str]:
    """Kubeflow cannot update a recurring run, and deleting one kills its run in progress."""
    experiment = {"experiment_id": run["experiment_id"]}
    mark = f"tfx-boost {_digest(json.dumps([run, line]))}"
    ours = [
        found
        for found in _all(client.list_recurring_runs, "recurring_runs", **experiment)
        if found.display_name == run["job_name"]
        and (found.description or "").startswith("tfx-boost ")
    ]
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
