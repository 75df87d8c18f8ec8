"""What all the components share: typed settings, timing, and passing once a gate says stop.

No runner has a clean early exit. So a node that stops the run leaves a marker in its outputs, and
each node that finds one in an input only hands it on.
"""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel
from tfx import types
from tfx.dsl.components.base import base_component, base_executor
from tfx.types import component_spec

from tfx_boost.components.events import listener
from tfx_boost.config.loading import checked
from tfx_boost.errors import ConfigError

STOP_MARKER = "STOPPED"
SETTINGS_KEY = "settings"

Settings = TypeVar("Settings", bound=BaseModel)
ArtifactTypes = Mapping[str, type[types.Artifact]]


@dataclass(frozen=True)
class Artifacts:
    """A node's inputs or outputs. Indexing gives an artifact's folder."""

    by_key: dict[str, types.Artifact]

    def __getitem__(self, key: str) -> Path:
        return Path(self.by_key[key].uri)

    def get(self, key: str) -> Path | None:
        return self[key] if key in self.by_key else None

    def is_stopped(self, key: str) -> bool:
        return (self[key] / STOP_MARKER).exists()

    def mark_stopped(self) -> None:
        for key in self.by_key:
            (self[key] / STOP_MARKER).write_text("A gate stopped this run.\n")


class Executor(base_executor.BaseExecutor, Generic[Settings]):
    """Unpacks a node's artifacts and settings for `run`."""

    NAME: ClassVar[str]
    SETTINGS: type[Settings]
    ALWAYS_RUNS: ClassVar[bool] = False

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: Settings) -> None:
        raise NotImplementedError

    def Do(
        self,
        input_dict: dict[str, list[types.Artifact]],
        output_dict: dict[str, list[types.Artifact]],
        exec_properties: dict[str, Any],
    ) -> None:
        # In a user's own pipeline TensorFlow may see the GPUs. It must leave room for the trees.
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
        self.started = time.perf_counter()
        listener().started(self.NAME)
        inputs, outputs = _unpack(input_dict), _unpack(output_dict)
        for key in outputs.by_key:
            outputs[key].mkdir(parents=True, exist_ok=True)
        passes = not self.ALWAYS_RUNS and any(map(inputs.is_stopped, inputs.by_key))
        if passes:
            outputs.mark_stopped()
        else:
            settings = self.SETTINGS.model_validate_json(exec_properties[SETTINGS_KEY])
            self.run(inputs, outputs, settings)
            for artifact in outputs.by_key.values():
                artifact.set_string_custom_property("step", self.NAME)
                artifact.set_float_custom_property("seconds", self.seconds())
        listener().finished(self.NAME, self.seconds(), passes)

    def seconds(self) -> float:
        return round(time.perf_counter() - self.started, 3)


def _unpack(artifacts: dict[str, list[types.Artifact]]) -> Artifacts:
    for key, found in artifacts.items():
        if len(found) > 1:
            raise ConfigError(f"The input {key!r} takes one artifact, but was given {len(found)}.")
    return Artifacts({key: found[0] for key, found in artifacts.items() if found})


def make_spec(
    *, inputs: ArtifactTypes, optional: ArtifactTypes | None = None, outputs: ArtifactTypes
) -> type[types.ComponentSpec]:
    channel = component_spec.ChannelParameter

    class Spec(types.ComponentSpec):
        PARAMETERS = {SETTINGS_KEY: component_spec.ExecutionParameter(type=str)}
        INPUTS = {key: channel(type=kind) for key, kind in inputs.items()} | {
            key: channel(type=kind, optional=True) for key, kind in (optional or {}).items()
        }
        OUTPUTS = {key: channel(type=kind) for key, kind in outputs.items()}

    return Spec


class Step(base_component.BaseComponent):
    """A component. It takes its input channels and its executor's settings as keywords."""

    def __init__(self, **arguments: Any) -> None:
        spec = self.SPEC_CLASS
        channels = {key: arguments.pop(key, None) for key in spec.INPUTS}
        channels |= {key: types.Channel(type=output.type) for key, output in spec.OUTPUTS.items()}
        settings = checked(
            self.EXECUTOR_SPEC.executor_class.SETTINGS, arguments, type(self).__name__
        )
        # Only what was set: a section may tell a default from the same value given on purpose.
        super().__init__(spec(settings=settings.model_dump_json(exclude_unset=True), **channels))
