"""One run on this machine, with TFX's LocalDagRunner."""

import contextlib
import logging
from collections.abc import Callable

from filelock import FileLock

from tfx_boost.components.events import Listener, listening
from tfx_boost.config.pipeline import Config
from tfx_boost.pipeline.work_folder import prepare_metadata, prune_artifacts
from tfx_boost.registry.baseline import start_run
from tfx_boost.registry.failures import print_note, recording_errors
from tfx_boost.registry.notification import check_addresses
from tfx_boost.registry.outcome import Outcome, nothing_new_outcome
from tfx_boost.registry.recovery import push_to_restore
from tfx_boost.registry.registry import open_registry
from tfx_boost.runtime.imports import importing_quickly
from tfx_boost.trainer.gpu.availability import require_gpus


def outcome_without_running(
    config: Config, tell: Callable[[str], None] = print_note
) -> Outcome | None:
    """The outcome of a run that would find nothing new, known without importing TFX."""
    with recording_errors(config, tell):
        registry = open_registry(config.project)
        if push_to_restore(registry):
            return None
        start = start_run(config)
        if start.nothing_new is None:
            return None
        notes = [*check_addresses(config), *start.notes]
        return nothing_new_outcome(registry, start.state, start.nothing_new, notes)


def run_locally(
    config: Config, listener: Listener, *, owns_process: bool = False
) -> Outcome | None:
    """None if the runner ran nothing, as under `tfx pipeline create`, which only records it."""
    with recording_errors(config, listener.noted):
        if config.trainer.device == "cuda":
            require_gpus(config.trainer.workers)
        config.work_folder.mkdir(parents=True, exist_ok=True)
        listener.started("Waiting for another run")
        # SQLite does not take two runs at once. The system frees the lock of a killed process.
        with FileLock(config.work_folder / ".lock"), listening(listener):
            notes = _run_pipeline(config, listener, owns_process)
    if listener.outcome:
        listener.outcome.notes[:0] = notes
    return listener.outcome


def _means_something(line: logging.LogRecord) -> bool:
    return "property_predicate" not in str(line.msg)  # TFX logs it for every input of every node.


def _run_pipeline(config: Config, listener: Listener, owns_process: bool) -> list[str]:
    # These import NumPy, which a run with nothing new does without.
    from tfx_boost.export.fresh_process import fresh_process
    from tfx_boost.pipeline.early_reading import reading_early

    listener.started("Loading TFX")
    with contextlib.ExitStack() as stack:
        # One other process at a time works beside the imports, or two cores would slow them.
        if not stack.enter_context(reading_early(config)):
            stack.enter_context(fresh_process())
        with importing_quickly(owns_process=owns_process):
            from tfx.orchestration.local.local_dag_runner import LocalDagRunner

            from tfx_boost.examples.decoded import DECODED
            from tfx_boost.pipeline.definition import build_pipeline
            from tfx_boost.runtime.compile_events import on_first_compile

            pipeline = build_pipeline(config)

        logging.getLogger("absl").addFilter(_means_something)
        with fresh_process(), on_first_compile(listener.compiling), DECODED.keeping():
            notes = prepare_metadata(pipeline)
            try:
                LocalDagRunner().run(pipeline)
            finally:
                prune_artifacts(pipeline, config.retraining.keep_artifacts)
    return notes
