import kfp
import pytest
from kfp_server_api import ApiException

from tests.kubeflow.api_server import api_server
from tests.support.commands import tfx_boost
from tests.support.tables import write_config
from tfx_boost.config.kubeflow import KubeflowSettings
from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError, TfxBoostError
from tfx_boost.kubeflow.backend import backend_release, release_notes
from tfx_boost.kubeflow.compiler import compile_pipeline
from tfx_boost.kubeflow.deployment import deploy


@pytest.fixture
def server():
    with api_server() as started:
        yield started


@pytest.fixture
def config_file(tmp_path):
    kubeflow = {"image": "tfx-boost:1", "pipeline_root": "s3://bucket/root"}
    remote = {"data": {"path": "s3://bucket/data"}, "output": "s3://bucket/out"}
    return write_config(tmp_path, schedule="0 3 * * 7", kubeflow=kubeflow, **remote)


@pytest.fixture
def deployed(server, config_file):
    def deployed(*overrides, once=False):
        config, spec = load_config(config_file, overrides), config_file.with_name("spec.yaml")
        compile_pipeline(config, spec)
        return " ".join(deploy(kfp.Client(host=server[1]), config, spec, once))

    return deployed


def statuses(api):
    return [schedule["status"] for schedule in api.tables["recurring_run"]]


def test_the_command_schedules_and_a_second_deployment_changes_nothing(
    server, config_file, deployed
):
    api, host = server
    ran = tfx_boost("kubeflow", "deploy", config_file, "--host", host)
    assert ran.returncode == 0, ran.stderr
    (schedule,) = api.tables["recurring_run"]
    assert schedule["trigger"] == {"cron_schedule": {"cron": "0 0 3 * * 0"}}
    assert (schedule["status"], schedule["no_catchup"]) == ("ENABLED", True)
    assert schedule["runtime_config"]["pipeline_root"] == "s3://bucket/root"
    assert schedule["runtime_config"]["parameters"]["data_path"] == "s3://bucket/data"
    version = schedule["pipeline_version_reference"]["pipeline_version_id"]
    assert version == api.tables["pipeline_version"][-1]["pipeline_version_id"]

    api.changes.clear()
    assert "up to date" in deployed()
    assert api.changes == []


def test_another_pipeline_whose_name_comes_out_the_same_is_refused(server, deployed):
    deployed("name=a_b")
    server[0].changes.clear()
    with pytest.raises(ConfigError, match="'a-b', and has the schedule of a_b"):
        deployed("name=A.b")
    assert (server[0].changes, statuses(server[0])) == ([], ["ENABLED"])


def test_replacing_a_schedule_spares_its_run_in_progress(server, deployed):
    api, _ = server
    deployed()
    first = api.tables["recurring_run"][0]["recurring_run_id"]
    for state in ("SUCCEEDED", "FAILED", "RUNNING"):
        running = api.add("run", {"recurring_run_id": first, "state": state})
    assert "Uploaded" in deployed("kubeflow.image=tfx-boost:2")
    assert "Uploaded" not in deployed("kubeflow.image=tfx-boost:2", "schedule=0 4 * * *")
    assert (statuses(api), running["state"]) == (["DISABLED", "DISABLED", "ENABLED"], "RUNNING")

    running["state"] = "SUCCEEDED"
    deployed("kubeflow.image=tfx-boost:2", "schedule=0 4 * * *")
    assert statuses(api) == ["ENABLED"]


def test_a_single_run_leaves_the_schedule_alone(server, deployed):
    api, _ = server
    deployed()
    assert "Started run" in deployed("trainer.n_trees=5", once=True)
    assert api.tables["run"][0]["runtime_config"]["parameters"]["n_trees"] == 5
    assert statuses(api) == ["ENABLED"]


def test_monitoring_is_scheduled_beside_training(server, config_file, deployed):
    (api, host), spec = server, config_file.with_name("monitor.yaml")
    deployed()
    config = load_config(config_file, ["monitor={path: 's3://bucket/live', schedule: '5 * * * *'}"])
    compile_pipeline(config, spec, monitors=True)
    said = " ".join(deploy(kfp.Client(host=host), config, spec, once=False, monitors=True))
    assert "Scheduled for '5 * * * *'" in said
    assert statuses(api) == ["ENABLED", "ENABLED"]


def test_with_several_users_nothing_changes_until_all_can(server, deployed):
    api, _ = server
    api.profile = "team"
    with pytest.raises(ConfigError, match=r"kubeflow\.namespace"):
        deployed()
    with pytest.raises(ApiException, match="403"):
        deployed("kubeflow.namespace=other")
    for table in ("pipelines", "experiments", "recurringruns", "runs"):
        api.forbidden = {table}
        with pytest.raises(ApiException, match="403"):
            deployed("kubeflow.namespace=team")
    assert api.changes == []

    api.forbidden = set()
    assert "Scheduled" in deployed("kubeflow.namespace=team")
    assert [pipeline["namespace"] for pipeline in api.tables["pipeline"]] == ["team"]


def test_an_archived_experiment_stops_a_deployment(server, deployed):
    api, _ = server
    api.add_named("experiment", "churn", storage_state="ARCHIVED")
    with pytest.raises(TfxBoostError, match="archived"):
        deployed()
    assert api.changes == []


def test_a_login_page_and_a_wrong_path_are_named(server):
    api, host = server
    api.token = "right"
    assert backend_release(host, "right") == (2, 17, 0)
    with pytest.raises(TfxBoostError, match="asks for a login"):
        backend_release(host, "wrong")
    with pytest.raises(TfxBoostError, match="ends in /pipeline"):
        backend_release(f"{host}/dashboard", "right")
    api.release = "unknown"
    assert backend_release(host, "right") is None


@pytest.mark.parametrize(
    ("release", "note"), [((2, 0, 1), "RUN_AS=0"), ((2, 15, 0), None), ((2, 16, 0), "seaweedfs")]
)
def test_what_a_release_lacks_is_noted(release, note):
    settings = KubeflowSettings(env={"AWS_ENDPOINT_URL": "http://minio-service.kubeflow:9000"})
    assert [note in said for said in release_notes(release, settings)] == [True] * bool(note)
