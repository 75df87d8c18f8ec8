"""Stands in for a kubelet: each pod is a process with a network namespace of its own.

The API server and the controllers of Jobs, quotas and garbage are real. They and the pods share a
bridge in one more namespace, so nothing here can reach the machine's network.
"""

import contextlib
import itertools
import json
import shutil
import subprocess
import threading
import time

import pytest

from tests.kubeflow.kubernetes_server import kubernetes_server
from tests.support.commands import command, environment

BRIDGE = "10.1.0.1"
ACCOUNT = "pipeline-runner"
# What both have: `pipeline-runner` in kubeflow/pipelines, from 2.0 to 2.17, and a profile's
# `default-editor` in kubeflow/manifests. The first may not read events, nor create a secret.
VERBS = "create,delete,deletecollection,get,list,patch,update,watch"
RESOURCES = "pods,services,jobs.batch"
# In the pod's own mount namespace: its token, and an empty folder over the others' private files.
_MOUNTS = """
mount -t tmpfs tmpfs /var/run && mkdir -p /var/run/secrets/kubernetes.io
if [ "$1" ]; then ln -s "$1" /var/run/secrets/kubernetes.io/serviceaccount; fi
if [ "$2" ]; then mount -t tmpfs tmpfs "$2"; fi
shift 2 && exec "$@"
"""


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Namespace:
    """It ends when its holder's input closes."""

    def __init__(self, stack):
        line, pipe = ["unshare", "--net", "sh", "-c", "echo && exec cat"], subprocess.PIPE
        holder = stack.enter_context(subprocess.Popen(line, stdin=pipe, stdout=pipe))
        holder.stdout.readline()
        self.pid, self.enter = holder.pid, ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        self.ip("link set lo up")

    def ip(self, *commands):
        line = [*self.enter, "ip", "-batch", "-"]
        subprocess.run(line, input="\n".join(commands), text=True, check=True)


class Node:
    def __init__(self, stack, folder):
        self._stack, self._folder, self._numbers = stack, folder, itertools.count(2)
        self._network = Namespace(stack)
        self._network.ip(
            # Without an address of its own it takes a new pod's, and cuts the others off for 30 s.
            "link add pods address 02:00:00:00:00:01 type bridge",
            f"addr add {BRIDGE}/24 dev pods",
            "link set pods up",
        )
        self.server = stack.enter_context(kubernetes_server(folder, self._network.enter, BRIDGE))
        stack.enter_context(self.server.controllers("job", "garbagecollector", "resourcequota"))
        self.kubectl("create", "serviceaccount", ACCOUNT)
        self.kubectl("create", "role", ACCOUNT, f"--verb={VERBS}", f"--resource={RESOURCES}")
        binding = f"--role={ACCOUNT}", f"--serviceaccount=default:{ACCOUNT}"
        self.kubectl("create", "rolebinding", ACCOUNT, *binding)

        self.hosts = {}
        """The process of each pod of a Job, by name. Its `pod` is the manifest."""
        self.stuck = None
        """A status that new pods of Jobs get, in place of a process."""
        self._private = ""
        line = [*self.server.line, "get", "pods", "--watch", "--output-watch-events", "-ojson"]
        events = stack.enter_context(subprocess.Popen(line, stdout=subprocess.PIPE))
        stack.callback(events.kill)
        threading.Thread(target=self._follow, args=[events.stdout], daemon=True).start()

    def kubectl(self, *arguments, given=None):
        ran = self.server.kubectl(*arguments, given=given)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def names(self, kind):
        selector = "--selector=app.kubernetes.io/name=tfx-boost-host"
        return self.kubectl("get", kind, selector, "--output=name").split()

    def start_step(self, spec, line, folder, account=ACCOUNT):
        """A pod as Argo makes it. `folder` is its own disk, which other pods do not see."""
        main, name = spec["containers"][0], f"step-{next(self._numbers)}"
        own_name = {"fieldRef": {"fieldPath": "metadata.name"}}
        main = main | {
            "env": [
                *main.get("env", []),
                {"name": "KFP_POD_NAME", "valueFrom": own_name},
                {"name": "ARGO_TEMPLATE", "value": "{}"},
            ]
        }
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": {"workflows.argoproj.io/workflow": "run"}},
            "spec": spec
            | {
                "serviceAccountName": account,
                "initContainers": [{"name": "kfp-launcher", "image": "launcher"}],
                "containers": [{"name": "wait", "image": "argoexec"}, main],
            },
        }
        pod = json.loads(self.kubectl("create", "-f-", "-ojson", given=json.dumps(pod)))
        (secrets := self._folder / name).mkdir()
        (secrets / "token").write_text(self.kubectl("create", "token", account).strip())
        (secrets / "namespace").write_text("default")
        shutil.copy(self._folder / "apiserver.crt", secrets / "ca.crt")
        self._private = folder
        return self._start(pod, line, [secrets, ""], folder)

    def _follow(self, events):
        for event in map(json.loads, events):
            pod, name = event["object"], event["object"]["metadata"]["name"]
            if event["type"] == "DELETED" and name in self.hosts:
                self.hosts[name].kill()
            elif event["type"] == "ADDED" and "job-name" in pod["metadata"]["labels"]:
                if self.stuck:
                    self._set_status(name, self.stuck)
                    continue
                (main,) = pod["spec"]["containers"]
                line = [*main["command"], *main["args"]]
                self.hosts[name] = self._start(pod, line, ["", self._private], self._folder)

    def _start(self, pod, line, mounts, folder):
        name, number, own = pod["metadata"]["name"], next(self._numbers), Namespace(self._stack)
        address = f"10.1.0.{number}"
        self._network.ip(
            f"link add pod{number} type veth peer name eth0 netns {own.pid}",
            f"link set pod{number} master pods up",
        )
        own.ip(f"addr add {address}/24 dev eth0", "link set eth0 up")
        self._set_status(name, {"phase": "Running", "podIP": address})
        fields = {"metadata.name": name, "status.podIP": address}
        for kind in ("labels", "annotations"):
            fields |= {
                f"metadata.{kind}['{k}']": v for k, v in pod["metadata"].get(kind, {}).items()
            }
        variables = {
            it["name"]: it.get("value") or fields[it["valueFrom"]["fieldRef"]["fieldPath"]]
            for it in pod["spec"]["containers"][-1]["env"]
        }
        api = {"KUBERNETES_SERVICE_HOST": BRIDGE, "KUBERNETES_SERVICE_PORT": str(self.server.port)}
        line = [*own.enter, "unshare", "--mount", "sh", "-ec", _MOUNTS, "sh", *mounts, *line]
        with (log := self._folder / f"{name}.log").open("w") as output:
            process = subprocess.Popen(
                line, cwd=folder, env=environment(**api, **variables), stdout=output, stderr=output
            )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        process.pod, process.log = pod, log.read_text
        return process

    def _set_status(self, name, status):
        patch = json.dumps({"status": status})
        self.server.kubectl(
            "patch", "pod", name, "--subresource=status", "--type=merge", "-p", patch
        )


@contextlib.contextmanager
def running_node(folder):
    if missing := [it for it in ("ip", "unshare", "nsenter") if not shutil.which(it)]:
        pytest.skip(f"Not on PATH: {', '.join(missing)}.")
    if (ran := command("unshare", "--net", "--mount", "true")).returncode:
        pytest.skip(f"Namespaces cannot be made here: {ran.stderr}")
    with contextlib.ExitStack() as stack:
        yield Node(stack, folder)
