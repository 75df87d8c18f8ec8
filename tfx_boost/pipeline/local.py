"""One run on this machine, with TFX's LocalDagRunner."""

import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from tfx_boost.components.events import Listener, listening
from tfx_boost.config.pipeline import Config
from tfx_boost.pipeline.imports import importing_quickly
from tfx_boost.registry.baseline import open_registry, start_run
from tfx_boost.registry.outcome import Outcome, nothing_new_outcome
from tfx_boost.trainer.gpu.availability import require_gpus


def outcome_without_running(config: Config) -> Outcome | None:
    """The outcome of a run that would find nothing new, known without importing TFX."""
    start = start_run(config)
    if start.nothing_new is None:
        return None
    return nothing_new_outcome(open_registry(config), start.state, start.nothing_new)


def run_locally(
    config: Config, listener: Listener, *, owns_process: bool = False
) -> Outcome | None:
    """None if the runner ran nothing, as under `tfx pipeline create`, which only records it."""
    from tfx_boost.export.fresh_process import fresh_process  # It imports NumPy.

    if config.trainer.device == "cuda":
        require_gpus(config.trainer.workers)
    with fresh_process(), listening(listener):
        _run_pipeline(config, listener, owns_process)
    return listener.outcome


def _run_pipeline(config: Config, listener: Listener, owns_process: bool) -> None:
    listener.started("Loading TFX")
    with importing_quickly(owns_process=owns_process):
        from tfx.orchestration.local.local_dag_runner import LocalDagRunner

        from tfx_boost.pipeline.definition import build_pipeline

        pipeline = build_pipeline(config)

    # TFX logs this for every input of every node, and it means nothing.
    logging.getLogger("absl").addFilter(lambda line: "property_predicate" not in str(line.msg))
    config.work_folder.mkdir(parents=True, exist_ok=True)
    listener.started("Waiting for another run")
    # SQLite does not take two runs at once. The system frees the lock of a killed process.
    with FileLock(config.work_folder / ".lock"):
        try:
            LocalDagRunner().run(pipeline)
        finally:
            root = Path(str(pipeline.pipeline_info.pipeline_root))
            for node in pipeline.components:
                _prune_artifacts(root / node.id, node.outputs, config.retraining.keep_artifacts)


def _prune_artifacts(node_folder: Path, outputs: Iterable[str], keep: int) -> None:
    """Only what TFX wrote, `<node>/<output>/<execution>`: the output folder may be a shared one."""
    for output in (*outputs, ".system/executor_execution"):
        executions = [path for path in (node_folder / output).glob("*") if path.name.isdecimal()]
        for path in sorted(executions, key=lambda path: int(path.name))[:-keep]:
            shutil.rmtree(path, ignore_errors=True)
