"""The entry point of every Kubeflow step: it runs one node's executor on the launcher's folders.

Arguments: the node's id, the encoded config, Kubeflow's executor input, then pairs of an artifact's
key and its local path.
"""

import json
import math
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tfx_boost import components
from tfx_boost.components.events import Listener, listening
from tfx_boost.config.pipeline import Config
from tfx_boost.errors import TfxBoostError
from tfx_boost.export.fresh_process import fresh_process
from tfx_boost.kubeflow.attempts import attempt
from tfx_boost.kubeflow.contract import (
    TRAINING_STEPS,
    decode_config,
)
from tfx_boost.kubeflow.ui_outputs import Metadata, show_monitoring, show_run
from tfx_boost.registry.failures import recording_errors
from tfx_boost.runtime.imports import importing_quickly
from tfx_boost.runtime.terminal import filter_standard_streams
from tfx_boost.storage.errors import explaining_store_errors

# Kubeflow carries only an artifact's metadata between steps, and changes the types of its values.
# So the TFX artifact's properties travel as one string.
_PROPERTIES = "tfx_properties"


def run_step(step: str, encoded_config: str, executor_input: str, *pairs: str) -> None:
    request, paths = json.loads(executor_input), dict(zip(pairs[::2], pairs[1::2], strict=True))
    config = decode_config(encoded_config, request.get("inputs", {}).get("parameterValues", {}))
    if step == "Monitor":  # It keeps out of the log of runs, with its errors too.
        _execute(step, config, request, paths)
        return
    # No later step runs after a failed one, so each records its own error.
    around = _training(step, config, paths) if step in TRAINING_STEPS else recording_errors(config)
    with around:
        _execute(step, config, request, paths)


@contextmanager
def _training(step: str, config: Config, paths: dict[str, str]) -> Iterator[None]:
    with ExitStack() as stack:
        with recording_errors(config):
            if step == "Trainer":
                stack.enter_context(fresh_process())
            with importing_quickly(owns_process=True):
                from tfx_boost.components.artifact_folders import Artifacts
                from tfx_boost.components.scratch import run_folder

                getattr(components, step)
            run = run_folder(Artifacts({}, {key: Path(path) for key, path in paths.items()}))
        # A run that found nothing new has no folder, and trains nothing.
        stack.enter_context(attempt(config, step, run) if run else recording_errors(config))
        if run and config.kubeflow.hosts > 1:
            from tfx_boost.kubeflow.hosts import other_hosts

            stack.enter_context(other_hosts(config.kubeflow.hosts, step, run.location))
        yield


def _execute(step: str, config: Config, request: dict[str, Any], paths: dict[str, str]) -> None:
    given = request.get("inputs", {})
    with importing_quickly(owns_process=True):
        from google.protobuf import json_format
        from tfx.types import Channel

        from tfx_boost.pipeline.definition import monitoring_settings, node_settings

        # Only this one, as the others would bring Beam and Numba to steps that need neither.
        component = getattr(components, step)
    types = {key: component.SPEC_CLASS.INPUTS[key].type for key in given.get("artifacts", {})}
    channels = {key: Channel(type=kind) for key, kind in types.items()}
    settings = node_settings(config, in_pods=True) | monitoring_settings(config)
    node = component(**channels, **settings[step])

    inputs = {key: kind() for key, kind in types.items()}
    outputs = {key: channel.type() for key, channel in node.outputs.items()}
    for key, artifact in inputs.items():
        (received,) = given["artifacts"][key]["artifacts"]
        json_format.Parse(received["metadata"][_PROPERTIES], artifact.mlmd_artifact)
        # Its name is its id in the cluster's ML Metadata, on Vertex AI at the end of a path.
        number = received["name"].rpartition("/")[2]
        artifact.id = int(number) % 2**63 if number.isdecimal() else 0
    for key, artifact in (inputs | outputs).items():
        artifact.uri = paths[key]

    listener = Listener()
    with listening(listener):
        node.executor_spec.executor_class().Do(
            {key: [artifact] for key, artifact in inputs.items()},
            {key: [artifact] for key, artifact in outputs.items()},
            node.exec_properties,
        )

    metadata: Metadata = {}
    for key, artifact in outputs.items():
        artifact.mlmd_artifact.ClearField("uri")  # This pod's path means nothing to the next.
        properties = json_format.MessageToJson(artifact.mlmd_artifact, indent=None)
        metadata[key] = {_PROPERTIES: inert_json(properties)}
    if listener.outcome is not None:
        metadata |= show_run(listener.outcome, paths)
    elif step == "Monitor":
        metadata |= show_monitoring(paths)
    write_reply(Path(request["outputs"]["outputFile"]), metadata)


def leave_closed_folder() -> None:
    """Kubeflow may run a step as a user who cannot even look for a file in the image's folder."""
    if not os.access(".", os.R_OK | os.X_OK):
        os.chdir(tempfile.gettempdir())


def inert_json(text: str) -> str:
    """It joins the next pod's command, where Argo expands `{{...}}` and Kubernetes `$(...)`."""
    return re.sub(r"\$|(?<=\{)\{", lambda found: f"\\u{ord(found[0]):04x}", text)


def write_reply(output_file: Path, metadata: Metadata) -> None:
    """The launcher fails the step on a null, a NaN or an infinity, so those are left out."""

    def is_storable(value: Any) -> bool:
        return math.isfinite(value) if isinstance(value, float) else value is not None

    reply = {
        key: {"artifacts": [{"metadata": {k: v for k, v in fields.items() if is_storable(v)}}]}
        for key, fields in metadata.items()
    }
    output_file.parent.mkdir(parents=True, exist_ok=True)
    output_file.write_text(json.dumps({"artifacts": reply}), "utf-8")


if __name__ == "__main__":
    filter_standard_streams()
    leave_closed_folder()
    try:
        with explaining_store_errors():
            run_step(*sys.argv[1:])
    except (TfxBoostError, OSError) as error:
        sys.exit(f"Error: {error}")
