import gc
import os
import uuid

import pytest
from hypothesis import settings

from tests.support.postgresql import postgresql_server
from tests.support.s3 import store_or_skip
from tests.support.warm import warm_starts

# No library may look for a cloud host.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", TF_CPP_MIN_LOG_LEVEL="2")
os.environ.update(ORT_DISABLE_TELEMETRY="1", GCSFS_NO_TELEMETRY="1")
# `make gpu` leaves this file out, and so runs tests/gpu on a card.
os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
# Threads that spin while they wait would take the cores of other workers.
os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


# Workers take whole files. The long ones go first, so that all end together. The first two need no
# CPU kernel, so that one worker alone compiles those.
FIRST = (
    "tests/registry/test_object_stores.py",
    "tests/gpu/test_compilation.py",
    "tests/pipeline/",
    "tests/kubeflow/",
    "tests/test_docs.py",
    "tests/gpu/",
    "tests/serving/",
    "tests/trainer/",
)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail if any test is skipped.")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports make a million objects that all stay alive, so collecting them only costs time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.nodeid.startswith(it) for it in FIRST])


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("no_skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nThe run fails, since --no-skips allows no skipped test.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture
def warm():
    with warm_starts():
        yield


@pytest.fixture(scope="session")
def s3():
    with store_or_skip("minio") as store, store.selected() as file_system:
        yield file_system


@pytest.fixture(scope="session")
def postgresql():
    with postgresql_server() as server:
        yield server


@pytest.fixture
def database(postgresql, monkeypatch):
    """An empty database, with its password in the environment."""
    monkeypatch.setenv("PGPASSWORD", postgresql.password)
    return postgresql.new_database()


@pytest.fixture
def bucket(s3):
    name = uuid.uuid4().hex
    s3.mkdir(name)
    return f"s3://{name}"
