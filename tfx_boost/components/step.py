"""What all the components share: typed settings, timing, and passing once a gate says stop.

No runner has a clean early exit. So a node that stops the run leaves a marker in its outputs, and
each node that finds one in an input only hands it on.
"""

import os
import time
from collections.abc import Mapping
from typing import Any, ClassVar, Generic

from tfx import types
from tfx.dsl.components.base import base_component, base_driver, base_executor
from tfx.proto.orchestration import driver_output_pb2
from tfx.types import component_spec
from tfx.utils.import_utils import import_class_by_path

from tfx_boost.components.artifact_folders import Artifacts, as_folders
from tfx_boost.components.events import listener
from tfx_boost.components.parameters import Settings, from_properties, to_properties
from tfx_boost.components.scratch import using_run_folder
from tfx_boost.registry.baseline import code_digests, digest

ArtifactTypes = Mapping[str, type[types.Artifact]]
_EXECUTOR = "executor"


class Executor(base_executor.BaseExecutor, Generic[Settings]):
    """Unpacks a node's artifacts and settings for `run`."""

    NAME: ClassVar[str]
    SETTINGS: type[Settings]
    ALWAYS_RUNS: ClassVar[bool] = False

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: Settings) -> None:
        raise NotImplementedError

    def fingerprint(self, settings: Settings) -> list[str]:
        """What tells TFX's cache that something beyond the inputs and settings has changed."""
        return code_digests(settings)

    def Do(
        self,
        input_dict: dict[str, list[types.Artifact]],
        output_dict: dict[str, list[types.Artifact]],
        exec_properties: dict[str, Any],
    ) -> None:
        # In a user's own pipeline TensorFlow may see the GPUs. It must leave room for the trees.
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
        self.started, self.may_be_cached = time.perf_counter(), "fingerprint" in exec_properties
        listener().started(self.NAME)
        with (
            as_folders(input_dict, output_dict) as (inputs, outputs),
            using_run_folder(inputs, outputs),
        ):
            passes = not self.ALWAYS_RUNS and any(map(inputs.is_stopped, inputs.by_key))
            if passes:
                outputs.mark_stopped()
            else:
                self.run(inputs, outputs, self.settings(exec_properties))
                for artifact in outputs.by_key.values():
                    artifact.set_string_custom_property("step", self.NAME)
                    artifact.set_float_custom_property("seconds", self.seconds())
        listener().finished(self.NAME, self.seconds(), passes)

    def settings(self, exec_properties: Mapping[str, Any]) -> Settings:
        return from_properties(self.SETTINGS, exec_properties, self.NAME)

    def seconds(self) -> float:
        return round(time.perf_counter() - self.started, 3)


class Driver(base_driver.BaseDriver):
    """Runs before TFX looks in its cache, and adds the executor's fingerprint to the key."""

    def run(self, execution: Any) -> driver_output_pb2.DriverOutput:
        output, properties = driver_output_pb2.DriverOutput(), execution.exec_properties
        if execution.pipeline_node.execution_options.caching_options.enable_cache:
            executor = import_class_by_path(properties[_EXECUTOR])()
            parts = executor.fingerprint(executor.settings(properties))
            output.exec_properties["fingerprint"].string_value = digest(parts)
        return output


def make_spec(
    *, inputs: ArtifactTypes, optional: ArtifactTypes | None = None, outputs: ArtifactTypes
) -> type[types.ComponentSpec]:
    channel = component_spec.ChannelParameter

    class Spec(types.ComponentSpec):
        PARAMETERS: dict[str, component_spec.ExecutionParameter] = {}
        INPUTS = {key: channel(type=kind) for key, kind in inputs.items()} | {
            key: channel(type=kind, optional=True) for key, kind in (optional or {}).items()
        }
        OUTPUTS = {key: channel(type=kind) for key, kind in outputs.items()}

    return Spec


class Step(base_component.BaseComponent):
    """A component. It takes its input channels and its executor's settings as keywords."""

    DRIVER_CLASS = Driver

    def __init__(self, **arguments: Any) -> None:
        spec, executor = self.SPEC_CLASS, self.EXECUTOR_SPEC
        channels = {key: arguments.pop(key) for key in spec.INPUTS}
        channels |= {key: types.Channel(type=output.type) for key, output in spec.OUTPUTS.items()}
        properties = to_properties(executor.executor_class.SETTINGS, arguments, type(self).__name__)
        properties[_EXECUTOR] = executor.class_path
        declared = {
            key: component_spec.ExecutionParameter(type=getattr(value, "ptype", str))
            for key, value in properties.items()
        }
        with_parameters = type(spec.__name__, (spec,), {"PARAMETERS": declared})
        super().__init__(with_parameters(**properties, **channels))
