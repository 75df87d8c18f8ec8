"""Real object stores on loopback, for the tests and the races. `.ci/stores` installs them."""

import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

STORES = ("minio", "seaweedfs-4.09", "seaweedfs-4.18")
FOLDER_VARIABLE = "TFX_BOOST_STORES"

_KEY, _SECRET, _BUCKET = "tester", "tester-secret", "shared"
_SECONDS_TO_START = 120


@dataclass(frozen=True)
class Store:
    port: int

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}"

    @contextlib.contextmanager
    def selected(self):
        """Makes `s3://` mean this store, here and in child processes. Yields its file system."""
        import s3fs

        variables = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        with mock.patch.dict(os.environ, variables):
            s3fs.S3FileSystem.clear_instance_cache()
            try:
                yield s3fs.S3FileSystem(use_listings_cache=False, endpoint_url=self.endpoint)
            finally:
                s3fs.S3FileSystem.clear_instance_cache()


def program_of(name):
    """None if it is not installed."""
    folder = Path(os.environ.get(FOLDER_VARIABLE, "/var/cache/tfx-boost/stores"), name, "bin")
    return shutil.which("minio" if name == "minio" else "weed", path=folder)


@contextlib.contextmanager
def running(name):
    if (program := program_of(name)) is None:
        raise FileNotFoundError(f"{name} is not installed. Run .ci/stores.")
    for _ in range(3):  # Another process may take a port before the server does.
        with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
            ports = _free_ports(8)
            arguments, variables = (_minio if name == "minio" else _seaweedfs)(folder, ports)
            server = subprocess.Popen(
                [program, *arguments],
                cwd=folder,
                env={"HOME": folder, "PATH": os.defpath, **variables},
                stdout=log,
                stderr=log,
            )
            try:
                if _takes_writes(server, store := Store(ports[0])):
                    yield store
                    return
            finally:
                server.kill()
                server.wait()
                for port in ports:  # SeaweedFS 4.18 leaves these, wherever its data is.
                    for left in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                        left.unlink(missing_ok=True)
            printed = Path(log.name).read_text()[-2000:]
    raise RuntimeError(f"{name} did not start:\n{printed}")


def new_folder():
    """In a bucket that every store has, since SeaweedFS can take long to fill a new one."""
    return f"s3://{_BUCKET}/{uuid.uuid4().hex}"


def _minio(folder, ports):
    variables = {"MINIO_ROOT_USER": _KEY, "MINIO_ROOT_PASSWORD": _SECRET}
    variables |= dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
    variables["MINIO_CI_CD"] = "on"  # It then takes the root disk, and reserves little memory.
    return ["server", f"{folder}/data", "--address", f"127.0.0.1:{ports[0]}"], variables


def _seaweedfs(folder, ports):
    identity = {"name": _KEY, "credentials": [{"accessKey": _KEY, "secretKey": _SECRET}]}
    identity["actions"] = ["Admin", "Read", "Write", "List"]
    Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{it}.port{kind}" for it in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
    ]
    options = dict(zip(names, ports, strict=True)) | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "s3.ip.bind": "127.0.0.1",
        "s3.config": "s3.json",
        "s3.port.iceberg": 0,
        "s3.localSocket": f"{folder}/s3.sock",
        "filer.localSocket": f"{folder}/filer.sock",
        "master.telemetry": "false",
        "master.volumePreallocate": "false",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 40,
        "volume.minFreeSpace": 0,
    }
    return ["server", "-s3", "-filer", *(f"-{key}={it}" for key, it in options.items())], {}


def _free_ports(count):
    """Below those that the system hands to outgoing connections."""
    ports = []
    for port in random.SystemRandom().sample(range(10_000, 30_000), 200):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
    return ports[:count]


def _takes_writes(server, store):
    deadline = time.monotonic() + _SECONDS_TO_START
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(Exception):
            socket.create_connection(("127.0.0.1", store.port)).close()
            with store.selected() as file_system:
                file_system.makedirs(_BUCKET, exist_ok=True)
                file_system.pipe_file(f"{_BUCKET}/ready", b"yes")
            return True
        time.sleep(0.2)
    return False
