"""Object stores on loopback, for the tests and the races. `.ci/stores` installs them.

The S3 servers are real. Google Cloud Storage has only emulators.
"""

import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import fsspec

STORES = ("minio", "seaweedfs-4.09", "seaweedfs-4.18", "gcs-emulator")

_KEY, _SECRET, _BUCKET = "tester", "tester-secret", "shared"
_SECONDS_TO_START = 120
_GCSFS_OFFLINE = {
    "NO_GCE_CHECK": "true",
    "GCSFS_NO_TELEMETRY": "true",
    "CLOUDSDK_CONFIG": os.devnull,  # With the next line, it leaves no login to find.
    "GOOGLE_APPLICATION_CREDENTIALS": "",
    # It would ask for the bucket's kind over gRPC, which the emulator does not speak.
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
}


@dataclass(frozen=True)
class Store:
    port: int
    protocol: str

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}"

    @contextlib.contextmanager
    def selected(self):
        """Makes its protocol mean this store, also in child processes. Yields its file system."""
        variables = {
            "s3": {
                "AWS_ENDPOINT_URL": self.endpoint,
                "AWS_ACCESS_KEY_ID": _KEY,
                "AWS_SECRET_ACCESS_KEY": _SECRET,
                "AWS_DEFAULT_REGION": "us-east-1",
            },
            "gs": {"STORAGE_EMULATOR_HOST": self.endpoint, **_GCSFS_OFFLINE},
        }
        with mock.patch.dict(os.environ, variables[self.protocol]):
            kind = fsspec.get_filesystem_class(self.protocol)
            kind.clear_instance_cache()
            try:
                yield kind(use_listings_cache=False, endpoint_url=self.endpoint)
            finally:
                kind.clear_instance_cache()

    def new_folder(self):
        """In a bucket that every store has, since SeaweedFS can take long to fill a new one."""
        return f"{self.protocol}://{_BUCKET}/{uuid.uuid4().hex}"


def program_of(name):
    """None if it is not installed."""
    folder = Path(os.environ.get("TFX_BOOST_STORES", "/var/cache/tfx-boost/stores"), name, "bin")
    return shutil.which(_KINDS[name.partition("-")[0]][1], path=folder)


@contextlib.contextmanager
def running(name):
    if (program := program_of(name)) is None:
        raise FileNotFoundError(f"{name} is not installed. Run .ci/stores.")
    protocol, _, command_of = _KINDS[name.partition("-")[0]]
    for _ in range(3):  # Another process may take a port before the server does.
        with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
            ports = _free_ports(8)
            command, variables = command_of(program, folder, ports)
            server = subprocess.Popen(
                command,
                cwd=folder,
                env={"HOME": folder, "PATH": os.defpath, **variables},
                stdout=log,
                stderr=log,
            )
            try:
                if _takes_writes(server, store := Store(ports[0], protocol)):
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


def _minio(program, folder, ports):
    variables = {"MINIO_ROOT_USER": _KEY, "MINIO_ROOT_PASSWORD": _SECRET}
    variables |= dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
    variables["MINIO_CI_CD"] = "on"  # It then takes the root disk, and reserves little memory.
    return [program, "server", f"{folder}/data", "--address", f"127.0.0.1:{ports[0]}"], variables


def _seaweedfs(program, folder, ports):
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
    flags = (f"-{key}={it}" for key, it in options.items())
    return [program, "server", "-s3", "-filer", *flags], {}


def _gcs_emulator(program, folder, ports):
    options = ["--host", "127.0.0.1", "--port", str(ports[0]), "--default-bucket", _BUCKET]
    command = [sys.executable, program, "start", "--in-memory", "--quiet", *options]
    return command, {"PYTHONPATH": str(Path(program).parents[1])}


# The protocol, the program's name, and what gives its command line and variables.
_KINDS = {
    "minio": ("s3", "minio", _minio),
    "seaweedfs": ("s3", "weed", _seaweedfs),
    "gcs": ("gs", "gcp-storage-emulator", _gcs_emulator),
}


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
