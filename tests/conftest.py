import os
import uuid

import pytest
from hypothesis import settings

from tests.support.postgresql import postgresql_server
from tests.support.s3 import store_or_skip

# No library may look for a cloud host.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", TF_CPP_MIN_LOG_LEVEL="2")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# `make gpu` leaves this file out, and so runs tests/gpu on a card.
os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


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
