"""The first node: it copies what later ones need from the registry."""

import uuid
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.artifacts import BaselineState
from tfx_boost.components.events import listener
from tfx_boost.components.parameters import Given
from tfx_boost.components.scratch import begin_run_folder
from tfx_boost.components.step import Executor, Step, make_spec
from tfx_boost.config.pipeline import Config
from tfx_boost.config.section import Section
from tfx_boost.registry.baseline import BaselineFolder, write_baseline
from tfx_boost.registry.notification import check_addresses
from tfx_boost.storage.atomic import try_writing
from tfx_boost.storage.location import locate

Stored = TypeVar("Stored", bound=BaseModel)

BASELINE_INPUT = {"baseline": BaselineState}


class BaselineSettings(Section):
    config: Config
    in_pods: bool = False


class BaselineExecutor(Executor[BaselineSettings]):
    NAME, SETTINGS = "Baseline", BaselineSettings

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: BaselineSettings) -> None:
        for note in check_addresses(settings.config):
            listener().noted(note)
        if write_baseline(settings.config, outputs["baseline"]).nothing_new:
            outputs.mark_stopped()
            return
        for folder in (settings.config.registry_folder, settings.config.serving_folder):
            try_writing(locate(folder))  # Better now than after the training.
        begin_run_folder(settings.config, outputs["baseline"], settings.in_pods)

    def fingerprint(self, settings: BaselineSettings) -> list[str]:
        return [uuid.uuid4().hex]  # It has its own, better answer to whether anything is new.


class Baseline(Step):
    """Copies what earlier runs left into an artifact, and stops a run that has nothing new.

    Args:
        config: The whole config.
        in_pods: Whether each step gets its own copy of its inputs, as on Kubeflow. The rows then
            lie under the config's `output` while the run lasts, and not in the Examples.

    Outputs: `baseline`.
    """

    SPEC_CLASS = make_spec(inputs={}, outputs=BASELINE_INPUT)
    EXECUTOR_SPEC = ExecutorClassSpec(BaselineExecutor)

    def __init__(self, *, config: Given[Config], in_pods: bool = False) -> None:
        super().__init__(config=config, in_pods=in_pods)


def baseline_of(inputs: Artifacts) -> BaselineFolder | None:
    """None in a pipeline without a registry."""
    return BaselineFolder(inputs["baseline"]) if inputs.get("baseline") else None


def served(inputs: Artifacts, part: str) -> Path | None:
    """A part of the serving version's entry, if there is a registry and it has one."""
    baseline = baseline_of(inputs)
    return baseline.serving(part) if baseline else None


def read_stored(model: type[Stored], folder: Path | None, name: str = "") -> Stored | None:
    if folder is None or not (folder / name).exists():
        return None
    return model.model_validate_json((folder / name).read_bytes())
