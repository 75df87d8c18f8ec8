from pathlib import Path

import pytest
import yaml

from tests.kubeflow.kubernetes_server import kubernetes_server
from tests.kubeflow.launcher import Cluster
from tfx_boost.config.kubeflow import KubeflowSettings
from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError
from tfx_boost.kubeflow import compiler
from tfx_boost.kubeflow.pod_checks import check_pod_settings
from tfx_boost.trainer.distributed.tf_config import place_in_tf_config

ROOT = Path(__file__).parents[2]
VOLUME = {"claim": "data", "mount": "/data"}
INVALID_PODS = [
    ({"volumes": [VOLUME | {"claim": "my.data"}]}, "names the pod's volume"),
    ({"volumes": [VOLUME | {"claim": "d" * 64}]}, "up to 63"),
    ({"volumes": [VOLUME | {"claim": "kfp-launcher"}]}, "has that name"),
    ({"volumes": [VOLUME | {"mount": "/minio"}]}, "another folder"),
    ({"volumes": [VOLUME, VOLUME | {"claim": "more"}]}, "another folder"),
    ({"volumes": [VOLUME], "secrets": [{"name": "data", "mount": "/keys"}]}, "has that name"),
    ({"secrets": [{"name": "s3.keys", "mount": "/keys"}]}, "names the pod's volume"),
    ({"secrets": [{"name": "S3", "env": {"ID": "id"}}]}, "lower-case"),
    ({"secrets": [{"name": "s3", "env": {"ID": "an id"}}]}, "'an id'"),
    ({"env": {"A=B": "c"}}, "'A=B'"),
]


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with kubernetes_server(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server


def pod(spec, **metadata):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "it", **metadata}, "spec": spec}


def built_in(document):
    """Operators' schemas are not at hand, so the pods in their objects are judged instead."""
    if document["kind"] == "InferenceService":
        predictor = document["spec"]["predictor"]
        return [pod(predictor)] if "containers" in predictor else []
    return [document]


def step_pods(tmp_path, **settings):
    config = load_config(ROOT / "pipeline/census-kubeflow.yaml")
    kubeflow = KubeflowSettings(**config.kubeflow.model_dump() | settings)
    compiler.compile_pipeline(
        config.model_copy(update={"kubeflow": kubeflow}), tmp_path / "it.yaml"
    )
    cluster = Cluster(tmp_path / "it.yaml", tmp_path)
    return [pod(cluster.pod(executor)) for executor in cluster.executors]


def test_kubernetes_takes_every_manifest(kubernetes):
    texts = [path.read_text() for path in (ROOT / "kubeflow").glob("*.yaml")]
    objects = [it for text in texts for one in yaml.safe_load_all(text) for it in built_in(one)]
    assert len(objects) > len(texts)
    assert kubernetes.objections(*objects) == ""
    assert "unknown field" in kubernetes.objections(pod({"container": []}))


def test_the_training_job_gives_each_pod_its_place(monkeypatch):
    job, service = yaml.safe_load_all((ROOT / "kubeflow/training-job.yaml").read_text())
    pod_spec, size = job["spec"]["template"]["spec"], job["spec"]["completions"]
    assert pod_spec["subdomain"] == service["metadata"]["name"]
    for index in range(size):
        text = pod_spec["containers"][0]["env"][1]["value"]
        monkeypatch.setenv("TF_CONFIG", text.replace("$(INDEX)", str(index)))
        place, name = place_in_tf_config(), f"{job['metadata']['name']}-{index}"
        assert (place.rank, place.size) == (index, size)
        assert place.own.host == f"{name}.{pod_spec['subdomain']}"


def test_kubernetes_takes_every_steps_pod(kubernetes, tmp_path):
    secrets = [{"name": "s3.keys", "env": {"ID": "key.id"}}, {"name": "tls", "mount": "/tls"}]
    assert kubernetes.objections(*step_pods(tmp_path, secrets=secrets, env={"A": "b"})) == ""


@pytest.mark.parametrize("settings", [settings for settings, _ in INVALID_PODS])
def test_kubernetes_refuses_the_pods_that_compiling_does(
    kubernetes, tmp_path, monkeypatch, settings
):
    with pytest.raises(ConfigError):
        step_pods(tmp_path, **settings)
    monkeypatch.setattr(compiler, "check_pod_settings", lambda _: None)
    assert "is invalid" in kubernetes.objections(step_pods(tmp_path, **settings)[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *INVALID_PODS,
        ({"pipeline_root": "/mnt/root"}, "minio://"),
        ({"namespace": "My team"}, "kubeflow.namespace"),
        ({"service_account": "runner\n"}, "kubeflow.service_account"),
        ({"image": ""}, "kubeflow.image"),
    ],
)
def test_a_setting_that_would_fail_every_run_is_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        check_pod_settings(KubeflowSettings(**settings))


@pytest.mark.parametrize("variable", ["AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "AWS_SESSION_TOKEN"])
def test_a_credential_never_reaches_the_compiled_file(tmp_path, variable):
    with pytest.raises(ConfigError, match=r"kubeflow\.secrets"):
        step_pods(tmp_path, env={variable: "hunter2"})
    assert not (tmp_path / "it.yaml").exists()
