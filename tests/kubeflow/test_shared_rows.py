"""On Kubeflow the rows lie in the run's own folder, and each pod fetches only what it needs."""

import contextlib
import socket
import socketserver
import threading
from types import SimpleNamespace

import pytest

from benchmarks.stores import Store
from tests.kubeflow.launcher import Cluster, fork
from tests.support.s3 import store_or_skip
from tests.support.tables import customers, run, save, write_config
from tfx_boost.config.loading import load_config
from tfx_boost.kubeflow.compiler import compile_pipeline
from tfx_boost.serving.layout import ENSEMBLE_FILE


@contextlib.contextmanager
def counting_proxy(port):
    """In front of the store. Its `fetched` counts the bytes of answers about Parquet parts."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as store:
                self.is_of_part = False
                threading.Thread(target=self.answer, args=[store], daemon=True).start()
                with contextlib.suppress(OSError):
                    while data := self.request.recv(1 << 16):
                        if data.startswith((b"GET /", b"HEAD /", b"PUT /", b"DELETE /")):
                            self.is_of_part = data.startswith(b"GET /") and b".parquet " in data
                        store.sendall(data)

        def answer(self, store):
            with contextlib.suppress(OSError):
                while data := store.recv(1 << 16):
                    proxy.fetched += len(data) * self.is_of_part
                    self.request.sendall(data)
                self.request.shutdown(socket.SHUT_RDWR)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.fetched, proxy.daemon_threads = 0, True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture(scope="module")
def on_minio(tmp_path_factory):
    folder, fetched, stored = tmp_path_factory.mktemp("volume"), {}, {}
    save(customers(150_000), folder / "data" / "1.csv")
    kubeflow = {"image": "image", "volumes": [{"claim": "shared", "mount": str(folder)}]}
    trainer = {"n_trees": 3, "max_depth": 3, "learning_rate": 1}
    config = write_config(folder, kubeflow=kubeflow, trainer=trainer, output="s3://shared/out")
    compile_pipeline(load_config(config), folder / "pipeline.yaml")
    cluster = Cluster(folder / "pipeline.yaml", folder / "bucket")
    with (
        store_or_skip("minio") as store,
        counting_proxy(store.port) as proxy,
        Store(proxy.server_address[1], "s3").selected() as s3,
    ):

        def start(line, pod):
            proxy.fetched = 0
            fork(line, pod)
            fetched[line[3]] = proxy.fetched
            stored[line[3]] = s3.du("shared/out/.scratch", total=False)

        examples = cluster.stored(cluster.run(start)["example-gen"]["examples"])
        model = s3.cat(f"shared/out/serving/1/{ENSEMBLE_FILE}")
    return SimpleNamespace(
        config=config, examples=examples, model=model, fetched=fetched, stored=stored
    )


def bytes_of(on_minio, split=""):
    files = on_minio.stored["ExampleGen"].items()
    return sum(size for name, size in files if f"/Split-{split}" in name)


def test_the_examples_artifact_holds_no_rows(on_minio):
    assert not list(on_minio.examples.rglob("*.parquet"))
    assert bytes_of(on_minio) > 500_000


def test_the_run_clears_its_folder_when_it_ends(on_minio):
    assert on_minio.stored["Explainer"]
    assert not on_minio.stored["Pusher"]


def test_a_step_fetches_only_the_rows_that_it_needs(on_minio):
    fetched = on_minio.fetched
    assert fetched["SchemaGen"] == fetched["Pusher"] == 0
    assert 1 <= fetched["StatisticsGen"] / bytes_of(on_minio) < 1.5
    assert max(fetched["Evaluator"], fetched["Explainer"]) < bytes_of(on_minio, "train")


def test_the_model_is_that_of_a_local_run(on_minio, tmp_path):
    run(on_minio.config, f"output={tmp_path}")
    assert (tmp_path / "serving/1" / ENSEMBLE_FILE).read_bytes() == on_minio.model
    assert list(tmp_path.glob("artifacts/ExampleGen/examples/*/Split-train/part-*.parquet"))
