"""The compiled pipeline in the image, as a user whom the image does not know: `make image-test`.

`make test` leaves this file out, since it needs a built image.
"""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.kubeflow.launcher import Cluster, execute
from tests.support.commands import command, tfx_boost
from tests.support.tables import REPOSITORY
from tfx_boost.serving.layout import complete_versions

BUILDER, IMAGE = os.environ["BUILDER"], os.environ["IMAGE"]
STRANGER = "54321:54321"
# What it writes belongs to the stranger, and we must read and delete it.
THEN_SHARE = '"$@"; code=$?; chmod -fR a+rwX "$POD" "$VOLUME"; exit $code'


@contextlib.contextmanager
def new_container(*options):
    """Yields the start of a command line that runs in it."""
    if Path(BUILDER).name != "buildah":
        yield [BUILDER, "run", "--rm", "--pull=never", *options, IMAGE]
        return
    made = command(BUILDER, "from", "--pull=never", IMAGE)
    assert made.returncode == 0, made.stderr
    try:
        yield [BUILDER, "run", *options, made.stdout.strip(), "--"]
    finally:
        command(BUILDER, "rm", made.stdout.strip())


def run_in_image(line, pod, volume):
    options = ["--user", STRANGER, "--env", "NO_GCE_CHECK=true"]
    for name, folder in {"POD": pod, "VOLUME": volume}.items():
        command("chmod", "-fR", "a+rwX", folder)
        options += ["--volume", f"{folder}:{folder}:z", "--env", f"{name}={folder}"]
    with new_container(*options) as start:
        execute([*start, "sh", "-c", THEN_SHARE, "sh", *line], pod)


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    return tmp_path_factory.mktemp("volume")


@pytest.fixture(scope="module")
def outputs(volume, tmp_path_factory):
    shutil.copy(REPOSITORY / "data/census.csv", volume)
    settings = [
        f"data.path={volume}/census.csv",
        f"output={volume}/out",
        f"kubeflow.volumes=[{{claim: shared, mount: {volume}}}]",
    ]
    config, spec = REPOSITORY / "pipeline/census-kubeflow.yaml", volume / "pipeline.yaml"
    overrides = [f"--set={setting}" for setting in settings]
    compiled = tfx_boost("kubeflow", "compile", config, "--out", spec, *overrides)
    assert compiled.returncode == 0, compiled.stderr
    cluster = Cluster(spec, tmp_path_factory.mktemp("bucket"))
    return cluster.run(lambda line, pod: run_in_image(line, pod, volume))


def test_every_step_runs_and_a_good_model_is_pushed(outputs, volume):
    assert outputs["pusher"]["metrics"]["metadata"]["auc"] > 0.92
    assert complete_versions(volume / "out/serving") == [1]
    assert (volume / "out/serving/1").stat().st_uid != os.getuid()


def test_the_servers_loader_takes_that_model(outputs, volume):
    loader = Path(__file__).with_name("cpp_loader.py")
    ran = command(sys.executable, loader, volume / "out/serving/1")
    assert ran.returncode == 0, ran.stderr
