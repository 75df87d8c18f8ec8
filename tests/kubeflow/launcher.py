"""Runs a compiled spec as open-source Kubeflow Pipelines 2 does, with folders for the bucket.

It reads nothing but the YAML file. Where the backends from 2.0 to 2.17 differ, it has the rule of
the strictest, as read in backend/src/v2 of kubeflow/pipelines.
"""

import graphlib
import itertools
import json
import re
import shutil
import tempfile
import uuid
from pathlib import Path

import yaml
from google.protobuf import json_format
from kfp.pipeline_spec import pipeline_spec_pb2

from tests.support.commands import command
from tests.support.warm import warm_starts

ROOT = "minio://mlpipeline/v2/artifacts"
OLDEST_KUBERNETES_FIELDS = {
    "pvcMount": {"constant", "mountPath"},
    "secretAsEnv": {"secretName", "keyToEnv"},
    "secretAsVolume": {"secretName", "mountPath"},
}
OLDEST_TASK_FIELDS = {
    *("cachingOptions", "componentRef", "dependentTasks", "inputs", "retryPolicy", "taskInfo")
}
OWN_VOLUMES = {"kfp-launcher": "/kfp-launcher"} | {
    f"{store}-scratch": f"/{store}" for store in ("gcs", "s3", "minio")
}
# Argo expands `{{...}}` in a pod's spec, and Kubernetes `$(NAME)` and `$$` in its command.
EXPANDED = re.compile(r"\{\{|\$[($]")
LONGEST_ARGUMENT = 128 * 1024
LONGEST_PROPERTY = 65535  # A MySQL TEXT column of ML Metadata.


class StepFailedError(Exception):
    """A step's process ended with another code than 0."""


class RunFailedError(Exception):
    """`outputs` are those of the tasks before `task`: a failed one leaves none."""

    def __init__(self, task, outputs):
        super().__init__(f"{task} failed.")
        self.task, self.outputs = task, outputs


class Cluster:
    def __init__(self, spec_file, bucket):
        self.spec, *platforms = yaml.safe_load_all(Path(spec_file).read_text())
        self.bucket, self.ids, self.cache = Path(bucket), itertools.count(1), {}
        self.executors = self.spec["deploymentSpec"]["executors"]
        json_format.ParseDict(self.spec, pipeline_spec_pb2.PipelineSpec())
        json_format.ParseDict(
            self.spec["deploymentSpec"], pipeline_spec_pb2.PipelineDeploymentConfig()
        )
        assert self.spec["schemaVersion"] == "2.1.0"
        assert all(list(executor) == ["container"] for executor in self.executors.values())
        # The first letter is Vertex AI's rule, for the id of a job.
        assert re.fullmatch(r"[a-z][a-z0-9-]{0,112}", self.spec["pipelineInfo"]["name"])
        # Nothing here skips a task, so none may ask for that.
        assert all(
            set(it) <= OLDEST_TASK_FIELDS for it in self.spec["root"]["dag"]["tasks"].values()
        )
        self.extras = {}
        for platform in platforms:
            json_format.ParseDict(platform, pipeline_spec_pb2.PlatformSpec())
            (only,) = platform["platforms"]["kubernetes"].values()
            self.extras = only["executors"]
        for extras in self.extras.values():
            for field, entries in extras.items():
                assert all(set(entry) == OLDEST_KUBERNETES_FIELDS[field] for entry in entries)

    def pod(self, executor):
        """The spec of the pod that the oldest driver makes, for Kubernetes to judge."""
        container, extras = self.executors[executor]["container"], self.extras.get(executor, {})
        mounts = [(name, folder, {"emptyDir": {}}) for name, folder in OWN_VOLUMES.items()]
        for it in extras.get("pvcMount", []):
            source = {"persistentVolumeClaim": {"claimName": it["constant"]}}
            mounts.append((it["constant"], it["mountPath"], source))
        for it in extras.get("secretAsVolume", []):
            source = {"secret": {"secretName": it["secretName"]}}
            mounts.append((it["secretName"], it["mountPath"], source))
        env = list(container.get("env", []))
        for it in extras.get("secretAsEnv", []):
            for pair in it["keyToEnv"]:
                source = {"secretKeyRef": {"name": it["secretName"], "key": pair["secretKey"]}}
                env.append({"name": pair["envVar"], "valueFrom": source})
        asked = container.get("resources", {})
        resources = {
            f"{bound.lower()}s": {
                kind: f"{asked[kind + bound]}{unit}"
                for kind, unit in {"cpu": "", "memory": "G"}.items()
                if kind + bound in asked
            }
            for bound in ("Limit", "Request")
        }
        main = {"name": "main", "image": container["image"], "env": env, "resources": resources}
        main["volumeMounts"] = [{"name": name, "mountPath": folder} for name, folder, _ in mounts]
        volumes = [{"name": name, **source} for name, _, source in mounts]
        return {"containers": [main], "volumes": volumes}

    def run(self, start=None, **parameters):
        """By task, its output artifacts. `start` runs a command line in a new process."""
        declared = self.spec["root"]["inputDefinitions"]["parameters"]
        assert parameters.keys() <= declared.keys()
        parameters = {name: declared[name]["defaultValue"] for name in declared} | parameters
        tasks = self.spec["root"]["dag"]["tasks"]
        run_root, outputs = f"{ROOT}/{self.spec['pipelineInfo']['name']}/run-{next(self.ids)}", {}
        waits = {name: task.get("dependentTasks", []) for name, task in tasks.items()}
        for name in graphlib.TopologicalSorter(waits).static_order():
            assert re.fullmatch(r"[a-z][a-z0-9-]*", name)
            wiring = tasks[name]["inputs"]
            values = {
                key: _as_double(parameters[source["componentInputParameter"]])
                for key, source in wiring.get("parameters", {}).items()
            }
            inputs = {}
            for key, source in wiring.get("artifacts", {}).items():
                origin = source["taskOutputArtifact"]
                assert origin["producerTask"] in waits[name]
                assert origin["producerTask"] in outputs, "Cannot find the producer task."
                inputs[key] = outputs[origin["producerTask"]][origin["outputArtifactKey"]]
            key = json.dumps([name, values, [artifact["name"] for artifact in inputs.values()]])
            if not (tasks[name].get("cachingOptions", {}).get("enableCache") and key in self.cache):
                component = self.spec["components"][tasks[name]["componentRef"]["name"]]
                task_root = f"{run_root}/{name}/{uuid.uuid4()}"
                # Argo runs the same pod again, whatever ended it.
                retries = tasks[name].get("retryPolicy", {}).get("maxRetryCount", 0)
                for left in reversed(range(retries + 1)):
                    try:
                        self.cache[key] = self._launch(
                            component, values, inputs, task_root, start or execute
                        )
                        break
                    except StepFailedError as error:
                        if not left:
                            raise RunFailedError(name, outputs) from error
            # Before 2.14 a task is filed under its display name, and looked up by its key.
            outputs[tasks[name]["taskInfo"]["name"]] = self.cache[key]
        return outputs

    def stored(self, artifact):
        return self.bucket / artifact["uri"].removeprefix("minio://")

    def _launch(self, component, values, inputs, task_root, start):
        types = {
            key: output["artifactType"]
            for key, output in component.get("outputDefinitions", {}).get("artifacts", {}).items()
        } | {"executor-logs": {"schemaTitle": "system.Artifact"}}
        outputs = {key: {"type": kind, "uri": f"{task_root}/{key}"} for key, kind in types.items()}
        with tempfile.TemporaryDirectory() as pod:

            def local(artifact):
                return Path(pod, "minio", artifact["uri"].removeprefix("minio://"))

            # The oldest launcher does not make this file's folder.
            output_file = Path(pod, "tmp", "kfp_outputs", "output_metadata.json")
            request = {
                "inputs": {"parameterValues": values}
                | ({"artifacts": _listed(inputs)} if inputs else {}),
                "outputs": {"artifacts": _listed(outputs), "outputFile": str(output_file)},
            }
            placeholders = {"{{$}}": json.dumps(request)}
            # The driver puts the request, with the inputs' metadata, in the pod's command.
            assert not EXPANDED.search(placeholders["{{$}}"])
            assert len(placeholders["{{$}}"]) < LONGEST_ARGUMENT
            for side, artifacts in {"inputs": inputs, "outputs": outputs}.items():
                for key, artifact in artifacts.items():
                    placeholders[f"{{{{$.{side}.artifacts['{key}'].path}}}}"] = str(local(artifact))
                    local(artifact).parent.mkdir(parents=True, exist_ok=True)
            for artifact in inputs.values():
                assert _copy_files(self.stored(artifact), local(artifact)), "Nothing to download."
                # Before 2.17 a download takes every key that starts like the artifact's.
                for other in self.stored(artifact).parent.glob(f"{self.stored(artifact).name}?*"):
                    _copy_files(other, local(artifact).with_name(other.name))

            container = self.executors[component["executorLabel"]]["container"]
            line = [*container["command"], *container["args"]]
            assert all(word in placeholders or not EXPANDED.search(word) for word in line)
            line = [placeholders.get(word, word) for word in line]
            assert max(len(word.encode()) for word in line) < LONGEST_ARGUMENT
            start(line, pod)

            said = output_file.read_text() if output_file.exists() else '{"artifacts": {}}'
            reply = json.loads(said, parse_constant=_refuse_constant)
            json_format.ParseDict(reply, pipeline_spec_pb2.ExecutorOutput())
            assert pod not in json.dumps(reply)
            for key, artifact in outputs.items():
                (said, *_) = reply["artifacts"].get(key, {"artifacts": [{}]})["artifacts"]
                assert said.get("uri", artifact["uri"]).startswith(task_root)
                _copy_files(local(artifact), self.stored(artifact))
                metadata = {name: _as_metadata(v) for name, v in said.get("metadata", {}).items()}
                artifact["metadata"] = metadata | {"display_name": key, "store_session_info": "{}"}
                artifact |= {"name": str(next(self.ids)), "type": {"instanceSchema": ""}}
        return outputs


def execute(line, pod):
    ran = command(*line, cwd=pod)
    if ran.returncode:
        raise StepFailedError(ran.returncode, ran.stdout[-3000:] + ran.stderr[-3000:])


def fork(line, pod):
    """Like `execute`, from a process that has already imported TFX, which is much quicker."""
    with warm_starts():
        execute(line, pod)


def _listed(artifacts):
    return {key: {"artifacts": [artifact]} for key, artifact in artifacts.items()}


def _as_double(value):
    return float(value) if isinstance(value, int) else value


def _refuse_constant(name):
    raise AssertionError(f"The launcher's JSON has no {name}.")


def _as_metadata(value):
    assert value is not None
    assert len(str(value).encode()) <= LONGEST_PROPERTY
    if isinstance(value, list | dict):
        return {"list" if isinstance(value, list) else "struct": value}
    return _as_double(value)


def _copy_files(source, target):
    """As an object store holds them: files only, so an empty folder is lost."""
    files = [source] if source.is_file() else [path for path in source.rglob("*") if path.is_file()]
    for file in files:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return files
