"""A real Kubernetes API server on loopback. It has no node, so it judges objects and runs none."""

import contextlib
import json
import secrets
import shutil
import socket
import subprocess
import time

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
LOOPBACK = "127.0.0.1"


class Kubernetes:
    def __init__(self, folder, enter, address, port, token):
        self.port, self._folder, self._enter = port, folder, enter
        authority = f"{folder}/apiserver.crt"
        server = {"server": f"https://{address}:{port}", "certificate-authority": authority}
        config = {
            "clusters": [{"name": "it", "cluster": server}],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        }
        (folder / "config").write_text(json.dumps(config))
        flags = f"--kubeconfig={folder}/config", f"--cache-dir={folder}/cache"
        self.line = [*enter, "kubectl", *flags]

    def controllers(self, *names):
        flags = {"kubeconfig": self._folder / "config", "controllers": ",".join(names)}
        flags |= {"secure-port": 0, "leader-elect": "false"}
        return _running("kube-controller-manager", flags, self._folder, self._enter)

    def kubectl(self, *arguments, given=None):
        line = [*self.line, *arguments]
        return subprocess.run(line, input=given, capture_output=True, text=True, timeout=120)

    def objections(self, *objects):
        """Empty if the server would create them all. An unknown field is an objection."""
        strictly = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
        given = "\n".join(map(json.dumps, objects))
        ran = self.kubectl("create", *strictly, "--filename=-", given=given)
        return ran.stderr if ran.returncode else ""


@contextlib.contextmanager
def kubernetes_server(folder, enter=(), address=LOOPBACK):
    """Another `address` is for a private network namespace, which the command `enter` leads to."""
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        pytest.skip(f"Not on PATH: {', '.join(missing)}. See docs/kubeflow.md.")
    token, (client, peer, port) = secrets.token_hex(), _free_ports(3)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    (folder / "account.key").write_bytes(_new_key())
    store, peers = f"http://{LOOPBACK}:{client}", f"http://{LOOPBACK}:{peer}"
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }
    api = {
        "etcd-servers": store,
        "bind-address": address,
        "advertise-address": address,
        "secure-port": port,
        "cert-dir": folder,
        "token-auth-file": folder / "tokens.csv",
        "authorization-mode": "RBAC",
        "service-account-issuer": f"https://{LOOPBACK}:{port}",
        "service-account-key-file": folder / "account.key",
        "service-account-signing-key-file": folder / "account.key",
        "service-cluster-ip-range": "10.0.0.0/24",
        "endpoint-reconciler-type": "none",
        "disable-admission-plugins": "ServiceAccount",
    }
    with (
        _running("etcd", etcd, folder, enter),
        _running("kube-apiserver", api, folder, enter) as process,
    ):
        server, deadline = Kubernetes(folder, enter, address, port, token), time.monotonic() + 180
        while server.kubectl("get", "--raw=/api/v1/namespaces/default").returncode:
            is_starting = process.poll() is None and time.monotonic() < deadline
            assert is_starting, (folder / "kube-apiserver.log").read_text()[-3000:]
            time.sleep(0.5)
        yield server


@contextlib.contextmanager
def _running(program, flags, folder, enter):
    line = [*enter, program, *(f"--{name}={value}" for name, value in flags.items())]
    with (
        (folder / f"{program}.log").open("w") as log,
        subprocess.Popen(line, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in sockets]


def _new_key():
    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
