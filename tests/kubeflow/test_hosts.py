"""`kubeflow.hosts` against a real API server, with the role that a pipeline's steps have."""

import json
import re
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import yaml

from tests.kubeflow.launcher import Cluster, StepFailedError, fork
from tests.kubeflow.node import running_node, wait_for
from tests.support.tables import QUICK, run, save, undated, write_config
from tests.support.warm import warm_starts
from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError, DataError, TfxBoostError
from tfx_boost.kubeflow.attempts import attempt
from tfx_boost.kubeflow.compiler import compile_pipeline
from tfx_boost.kubeflow.contract import TRAINING_STEPS
from tfx_boost.kubeflow.host_job import why_killed
from tfx_boost.kubeflow.kubernetes_api import KubernetesApi
from tfx_boost.registry.registry import open_registry
from tfx_boost.runtime.processes import WorkerError
from tfx_boost.serving.layout import ENSEMBLE_FILE
from tfx_boost.storage.run_folder import RunFolder

ASK_FOR_HOSTS = """
from tfx_boost.kubeflow.hosts import other_hosts
from tfx_boost.trainer.distributed.launch import _hosts
with other_hosts(2, "Trainer", "."):
    _hosts.get().join()
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with running_node(tmp_path_factory.mktemp("node")) as running:
        yield running


def hosts_config(volume, **settings):
    kubeflow = {
        "image": "tfx-boost@sha256:0",
        "hosts": 3,
        "volumes": [{"claim": "shared", "mount": str(volume)}],
        "env": {"TEAM": "churn"},
        "resources": {"default": {"cpu": "500m", "memory": "2G"}},
    }
    return write_config(volume, kubeflow=kubeflow, **settings)


def checkpoints(volume):
    """Each as the model and host that it is of, and its round."""
    names = (path.stem.rpartition("-") for path in volume.glob("out/.scratch/*/*/checkpoint-*.npz"))
    return {(owner, int(number)) for owner, _, number in names}


@pytest.fixture(scope="module")
def troubled(node, tmp_path_factory):
    """One run, in which first the Tuner's own pod is killed, and then a host of the Trainer."""
    volume, attempts = tmp_path_factory.mktemp("volume"), {"Tuner": [], "Trainer": []}
    save(undated(), volume / "data" / "1.csv")
    config = hosts_config(
        volume,
        trainer=QUICK | {"n_trees": 60, "checkpoint_seconds": 0, "row_subsample": 0.8},
        tuner={"trials": 4, "folds": 2, "space": {"n_trees": [60], "max_depth": [1, 2, 3, 4]}},
        decision={"min_recall": 0.8},
    )
    compile_pipeline(load_config(config), volume / "pipeline.yaml")
    cluster = Cluster(volume / "pipeline.yaml", tmp_path_factory.mktemp("bucket"))

    def start(line, folder):
        if (step := line[3]) not in TRAINING_STEPS:
            return fork(line, folder)
        is_last = step == "Trainer" and attempts[step]
        with nullcontext() if is_last else warm_starts():
            return train(step, line, folder)

    def train(step, line, folder):
        earlier, saved = set(node.hosts), set()
        first = node.start_step(cluster.pod(f"exec-{step.lower()}"), line, folder)

        def others():
            return [host for name, host in node.hosts.items() if name not in earlier]

        def until(condition):
            def look():
                saved.update(checkpoints(volume))
                return condition() or first.poll() is not None

            wait_for(look, 600)

        if step == "Tuner" and not attempts[step]:
            until(lambda: any(volume.glob("out/.scratch/*/journal.json")))
            first.kill()
            wait_for(lambda: all(host.poll() is not None for host in others()))
        elif not attempts[step]:
            until(lambda: any(number > 10 for _, number in saved))
            others()[-1].kill()
        until(lambda: False)
        jobs = node.names("jobs")
        attempts[step].append(SimpleNamespace(first=first, others=others(), saved=saved, jobs=jobs))
        print(first.log(), *(host.log() for host in others()))
        if first.returncode:
            raise StepFailedError(first.returncode)

    outputs = cluster.run(start)
    tuning = cluster.stored(outputs["tuner"]["hyperparameters"]) / "tuning.json"
    return SimpleNamespace(
        config=config, volume=volume, tuning=json.loads(tuning.read_text()), **attempts
    )


def test_the_model_is_that_of_one_host(troubled, tmp_path):
    run(troubled.config, f"output={tmp_path}")
    alone, together = (it / "serving/1" for it in (tmp_path, troubled.volume / "out"))
    assert (alone / ENSEMBLE_FILE).read_bytes() == (together / ENSEMBLE_FILE).read_bytes()
    (tuning,) = tmp_path.glob("artifacts/Tuner/hyperparameters/*/tuning.json")
    trials = json.loads(tuning.read_text())["trials"], troubled.tuning["trials"]
    for one, other in zip(*trials, strict=True):
        assert one | {"seconds": 0} == other | {"seconds": 0}


def test_the_others_end_by_themselves_when_the_step_is_killed_and_the_search_resumes(troubled):
    killed, retried = troubled.Tuner
    assert [host.returncode for host in killed.others] == [1, 1]
    assert all("host 0 is gone" in host.log() for host in killed.others)
    assert len(retried.others) == 2
    assert "resumed after trial" in troubled.tuning["notes"][0]


def test_a_lost_host_fails_the_step_and_its_retry_resumes(troubled):
    failed, retried = troubled.Trainer
    assert re.search(r"Error: Training stopped, because host [12] is gone", failed.first.log())
    owners = {owner for owner, _ in failed.saved}
    rounds = [number for owner, number in retried.saved if owner in owners]
    assert len(owners) == 3
    assert min(rounds) > 5
    assert max(rounds) == 60


def test_nothing_is_left_behind(troubled, node):
    assert [len(it.jobs) for it in (*troubled.Tuner, *troubled.Trainer)] == [1, 0, 0, 0]
    wait_for(lambda: not node.names("pods"))
    assert not list(troubled.volume.glob("out/.scratch/*"))


def test_the_others_have_the_steps_settings_and_nothing_of_argos(troubled):
    first, other = troubled.Trainer[1].first.pod, troubled.Trainer[1].others[0].pod
    step, (main,) = first["spec"]["containers"][1], other["spec"]["containers"]
    assert (main["image"], main["resources"]) == (step["image"], step["resources"])
    assert {"name": "TEAM", "value": "churn"} in main["env"]
    assert {"name": "shared", "mountPath": str(troubled.volume)} in main["volumeMounts"]
    assert other["spec"]["serviceAccountName"] == "pipeline-runner"
    assert other["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
    assert not re.search("argo|kfp", json.dumps(other), re.IGNORECASE)


@pytest.fixture
def ask_for_hosts(node, tmp_path, warm):
    def ask(status=None, **account):
        node.stuck = status
        spec = {"containers": [{"name": "main", "image": "it"}]}
        return node.start_step(spec, ["python", "-c", ASK_FOR_HOSTS], tmp_path, **account)

    yield ask
    node.stuck = None


def test_it_says_why_pods_wait_and_they_go_with_the_steps_pod(node, ask_for_hosts):
    why = {"reason": "Unschedulable", "message": "0/3 nodes are available: 3 Insufficient cpu."}
    n_steps = len(node.kubectl("get", "pods", "--output=name").split()) + 1
    node.kubectl("create", "quota", "full", f"--hard=pods={n_steps}")
    node.kubectl("wait", "quota/full", "--for=jsonpath={.status.used.pods}")
    step = ask_for_hosts({"conditions": [{"type": "PodScheduled", "status": "False", **why}]})
    wait_for(lambda: "exceeded quota: full" in step.log())
    node.kubectl("delete", "quota", "full")
    wait_for(lambda: f"Host 1 has no node: Unschedulable: {why['message']}" in step.log())
    step.kill()
    assert node.names("jobs")
    node.kubectl("delete", "pod", step.pod["metadata"]["name"])
    wait_for(lambda: not node.names("jobs,pods"))


def test_a_host_that_cannot_start_fails_the_step_at_once(node, ask_for_hosts):
    ended = {"exitCode": 1, "reason": "Error", "message": "No module named 'losses'\x1b[2J"}
    main = {"name": "main", "image": "it", "imageID": "", "ready": False, "restartCount": 0}
    status = {"phase": "Failed", "containerStatuses": [main | {"state": {"terminated": ended}}]}
    step = ask_for_hosts(status)
    assert step.wait(240) == 1
    assert "Host 1 has failed: Error: No module named 'losses'\\x1b[2J" in step.log()
    assert not node.names("jobs")


def test_an_account_without_the_role_is_told_what_it_lacks(node, ask_for_hosts):
    node.kubectl("create", "serviceaccount", "plain")
    step = ask_for_hosts(account="plain")
    assert step.wait(240) == 1
    assert re.search(r'ConfigError: Kubernetes refused.*cannot get resource "pods"', step.log())


def test_outside_kubernetes_the_setting_is_named(monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(ConfigError, match="On Vertex AI, leave it out"):
        KubernetesApi()


@pytest.mark.parametrize(
    ("status", "told"),
    [
        ({"reason": "Evicted", "message": "Low on disk."}, "Evicted: Low on disk."),
        ({"containerStatuses": [{"state": {"terminated": {"reason": "OOMKilled"}}}]}, "OOMKilled"),
        ({"containerStatuses": [{"state": {"terminated": {"reason": "Error"}}}]}, None),
    ],
)
def test_what_the_cluster_did_to_a_host_is_told(status, told):
    metadata = {"annotations": {"batch.kubernetes.io/job-completion-index": "2"}}
    pod = {"metadata": metadata, "status": status | {"phase": "Failed"}}
    assert why_killed(pod) == (told and f"Host 3 has failed: {told}")


@pytest.mark.parametrize(("error", "n_runs"), [(DataError("Bad."), 1), (WorkerError("Gone."), 3)])
def test_an_error_is_recorded_once_and_a_lasting_one_is_met_once(tmp_path, error, n_runs):
    config, runs = load_config(hosts_config(tmp_path)), []
    folder = RunFolder.create(config.output, may_retry=True)

    def step():
        with attempt(config, "Trainer", folder), folder.in_use():
            runs.append(1)
            raise error

    for _ in range(3):
        with pytest.raises(TfxBoostError, match=str(error)):
            step()
    records = [(it.reason, it.count) for it in open_registry(config.project).newest_first()]
    assert (records, len(runs)) == ([(str(error), 1)], n_runs)


def test_only_the_steps_that_resume_are_retried_also_after_a_long_time(tmp_path):
    compile_pipeline(load_config(hosts_config(tmp_path, tuner={})), tmp_path / "it.yaml")
    tasks = next(yaml.safe_load_all((tmp_path / "it.yaml").read_text()))["root"]["dag"]["tasks"]
    policies = {name: task["retryPolicy"] for name, task in tasks.items() if "retryPolicy" in task}
    assert policies.keys() == {"tuner", "trainer"}
    assert policies["trainer"]["backoffMaxDuration"] == "604800s"


@pytest.mark.parametrize(
    "setting",
    ["trainer.workers=2", "trainer.engine=xgboost", "tuner.learners=[{engine: lightgbm}]"],
)
def test_what_cannot_run_on_several_hosts_is_refused_when_compiling(tmp_path, setting):
    with pytest.raises(ConfigError, match=r"kubeflow\.hosts"):
        compile_pipeline(load_config(hosts_config(tmp_path), [setting]), tmp_path / "it.yaml")
