import json
import math
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.kubeflow.launcher import EXPANDED, Cluster, RunFailedError, execute, fork
from tests.support.commands import command, tfx_boost
from tests.support.tables import customers, run, save, undated, write_config
from tfx_boost.config.kubeflow import KubeflowSettings
from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.kubeflow.compiler import compile_pipeline
from tfx_boost.kubeflow.contract import check_paths_outlive_pods, decode_config, encode_config
from tfx_boost.kubeflow.pod_checks import check_pod_settings
from tfx_boost.kubeflow.step import inert_json, run_step, write_reply
from tfx_boost.registry.registry import open_registry
from tfx_boost.serving.layout import ENSEMBLE_FILE, complete_versions


def cluster_config(volume, **settings):
    kubeflow = {
        "image": "tfx-boost@sha256:0",
        "volumes": [{"claim": "shared", "mount": str(volume)}],
        "secrets": [{"name": "s3", "env": {"AWS_ACCESS_KEY_ID": "id"}, "mount": "/secrets"}],
        "resources": {"default": {"cpu": "500m", "memory": "2G"}, "Trainer": {"cpu": 4}},
    }
    return write_config(volume, kubeflow=kubeflow, **settings)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    volume = tmp_path_factory.mktemp("volume")
    config, spec = cluster_config(volume, name="2nd_Churn.0"), volume / "pipeline.yaml"
    ran = tfx_boost("kubeflow", "compile", config, "--out", spec)
    assert ran.returncode == 0, ran.stderr
    return config, spec


def test_every_step_has_its_resources_volumes_and_secrets(compiled):
    spec, platform = yaml.safe_load_all(compiled[1].read_text())
    executors = spec["deploymentSpec"]["executors"]
    resources = {name: executor["container"]["resources"] for name, executor in executors.items()}
    # The numeric fields, which are all that backends before 2.4 read.
    assert (resources["exec-trainer"]["cpuLimit"], resources["exec-gate"]["cpuRequest"]) == (4, 0.5)
    assert resources["exec-trainer"]["memoryLimit"] == 2
    extras = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    assert extras.keys() == executors.keys()
    assert all(len(fields) == 3 for fields in extras.values())


def gpus_by_step(tmp_path, *overrides):
    trainer = {"device": "cuda", "workers": 2}
    config = load_config(cluster_config(tmp_path, trainer=trainer, tuner={"trials": 2}), overrides)
    compile_pipeline(config, tmp_path / "pipeline.yaml")
    spec = next(yaml.safe_load_all((tmp_path / "pipeline.yaml").read_text()))
    steps = spec["deploymentSpec"]["executors"].items()
    asked = {name: step["container"]["resources"].get("accelerator") for name, step in steps}
    # The fields that every backend reads.
    return {name: (one["type"], int(one["count"])) for name, one in asked.items() if one}


def test_only_the_steps_that_train_get_gpus(tmp_path):
    assert gpus_by_step(tmp_path) == {
        "exec-trainer": ("nvidia.com/gpu", 2),
        "exec-tuner": ("nvidia.com/gpu", 1),
    }
    asked = ["kubeflow.resources.Trainer.gpus=4", "kubeflow.resources.default.gpu_type=NVIDIA_L4"]
    assert gpus_by_step(tmp_path, *asked, "trainer.device=cpu") == {
        "exec-trainer": ("NVIDIA_L4", 4)
    }
    with pytest.raises(ConfigError, match="it needs 2"):
        gpus_by_step(tmp_path, "kubeflow.resources.Trainer.gpus=1")


@pytest.mark.parametrize("name", ["bad name!", "gpu", "nvidia.com/", "H100"])
def test_a_type_of_gpu_that_no_pod_could_get_is_refused(name):
    def check(gpu_type):
        check_pod_settings(KubeflowSettings(resources={"Trainer": {"gpu_type": gpu_type}}))

    check("nvidia.com/mig-1g.10gb")
    with pytest.raises(ConfigError, match=r"Trainer\.gpu_type.* such as nvidia\.com/gpu"):
        check(name)


def test_a_query_is_new_data_only_if_its_rows_are(tmp_path):
    data = {"database": "shop.db", "query": "select * from customers order by random()"}
    compile_pipeline(load_config(cluster_config(tmp_path, data=data)), tmp_path / "pipeline.yaml")
    cluster, statuses = Cluster(tmp_path / "pipeline.yaml", tmp_path / "bucket"), []
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        undated().to_sql("customers", connection, index=False)
    for _ in range(2):
        statuses.append(cluster.run(fork)["pusher"]["report_page"]["metadata"]["status"])
    assert statuses == ["pushed", "no_new_data"]


@pytest.fixture(scope="module")
def first_run(compiled, tmp_path_factory):
    config, spec = compiled
    cluster = Cluster(spec, tmp_path_factory.mktemp("bucket"))
    save(customers(), config.parent / "data" / "1.csv")
    return cluster, cluster.run()


def test_the_servers_loader_takes_a_pushed_model_through_a_bucket(
    compiled, first_run, s3, bucket, tmp_path
):
    s3.put(str(compiled[0].parent / "out/serving/1"), f"{bucket}/serving/1", recursive=True)
    ran = tfx_boost("kubeflow", "mirror", f"{bucket}/serving", tmp_path)
    assert "Copied version 1" in ran.stdout, ran.stderr
    ran = command(sys.executable, Path(__file__).with_name("cpp_loader.py"), tmp_path / "1")
    assert ran.returncode == 0, ran.stderr
    assert {"predict", "explain", "serving_default"} <= set(ran.stdout.split())


def test_first_run_no_new_data_new_data_and_a_refused_model(compiled, first_run, tmp_path):
    config, (cluster, first) = compiled[0], first_run
    volume = config.parent
    serving = volume / "out" / "serving"

    def status(outputs):
        return outputs["pusher"]["report_page"]["metadata"]["status"], complete_versions(serving)

    assert status(first) == ("pushed", [1])
    assert "<html" in cluster.stored(first["pusher"]["report_page"]).read_text()
    local = run(config, f"output={tmp_path / 'local'}")
    assert first["pusher"]["metrics"]["metadata"]["auc"] == local.metrics["auc"]
    ensembles = [tmp_path / "local/serving/1" / ENSEMBLE_FILE, serving / "1" / ENSEMBLE_FILE]
    assert ensembles[0].read_bytes() == ensembles[1].read_bytes()

    assert status(cluster.run(fork)) == ("no_new_data", [1])
    save(customers(seed=1), volume / "data" / "2.csv")

    def start(line, pod):
        """The Pusher runs twice, as after a pod that was lost at its very end."""
        for _ in range(2 if line[3] == "Pusher" else 1):
            (execute if line[2].endswith("verdict") else fork)(line, pod)

    assert status(cluster.run(start)) == ("pushed", [1, 2])
    with pytest.raises(RunFailedError, match="verdict") as failure:
        cluster.run(start, n_trees=1, settings=["trainer.max_depth=1"])
    refused, (exit_code, log) = failure.value.outputs, failure.value.__cause__.args
    page = refused["pusher"]["report_page"]
    assert exit_code == 3
    assert page["metadata"]["reason"] in log
    assert "<html" in cluster.stored(page).read_text()
    assert status(refused) == ("not_blessed", [1, 2])
    assert refused["pusher"]["metrics"]["metadata"]["refused"] == 1


@given(st.dictionaries(*[st.text('{}$()"\\a')] * 2))
def test_properties_pass_through_a_pods_command_unchanged(properties):
    text = inert_json(json.dumps({"properties": properties}))
    assert not EXPANDED.search(text)
    assert json.loads(text) == {"properties": properties}


def test_a_metric_that_json_lacks_is_left_out(tmp_path):
    metrics = {"auc": math.nan, "loss": math.inf, "lift": None, "rows": 0}
    write_reply(tmp_path / "reply.json", {"metrics": metrics})
    reply = json.loads((tmp_path / "reply.json").read_text())
    assert reply["artifacts"]["metrics"]["artifacts"] == [{"metadata": {"rows": 0}}]


def test_a_step_that_fails_records_its_error(tmp_path):
    config, request = load_config(cluster_config(tmp_path)), json.dumps({"inputs": {}})
    with pytest.raises(DataError, match="does not exist"):
        run_step("Baseline", encode_config(config), request, "baseline", str(tmp_path / "baseline"))
    assert [record.status for record in open_registry(config.project).newest_first()] == ["error"]


@pytest.mark.parametrize("setting", ["output", "serving", "registry", "data.path"])
def test_a_path_that_would_vanish_with_the_pod_is_refused(tmp_path, setting):
    config = cluster_config(tmp_path)
    check_paths_outlive_pods(load_config(config, [f"{setting}=gs://bucket/x"]))
    with pytest.raises(ConfigError, match=f"`{setting}` leads to"):
        check_paths_outlive_pods(load_config(config, [f"{setting}={tmp_path}-beside"]))
    with pytest.raises(ConfigError, match="vanish"):
        decode_config(encode_config(load_config(config)), {"settings": [f"{setting}=/tmp/x"]})


@pytest.mark.parametrize(("tuner", "change"), [(None, "tuner.trials=3"), ({}, "tuner=null")])
def test_run_parameters_cannot_add_or_remove_a_step(tmp_path, tuner, change):
    encoded = encode_config(load_config(cluster_config(tmp_path, tuner=tuner)))
    with pytest.raises(ConfigError, match="add or remove the Tuner"):
        decode_config(encoded, {"settings": [change]})
