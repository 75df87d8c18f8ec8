"""The lock and killed uploads, on each store."""

import hashlib
import itertools
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks.races import FAULTS
from benchmarks.stores import STORES
from tests.registry.pushing import MODEL_FILES, push, registry_at, served_content, stage
from tests.support.commands import command, tfx_boost
from tests.support.s3 import store_or_skip
from tests.support.tables import REPOSITORY, write_config
from tfx_boost.registry import plain_push, serving_folder
from tfx_boost.registry.monitoring_log import MonitoringLog, MonitorRecord
from tfx_boost.registry.promotion import promote
from tfx_boost.registry.record import Record
from tfx_boost.registry.recovery import push_to_restore
from tfx_boost.registry.serving_folder import ServingFolder
from tfx_boost.storage import atomic, lock
from tfx_boost.storage.location import locate


@pytest.fixture(scope="module", params=STORES)
def store(request):
    with store_or_skip(request.param) as server:
        yield server


@pytest.fixture
def files(store):
    with store.selected() as file_system:
        yield file_system


@pytest.fixture
def root(store, files):
    return store.new_folder()


@pytest.fixture
def pause(monkeypatch):
    """Calling it makes every lease that is held look as old as after a long stop."""
    clocks, pauses = lock._clocks, []
    monkeypatch.setattr(lock, "_clocks", lambda: tuple(it + sum(pauses) for it in clocks()))
    return lambda: pauses.append(lock.LEASE_SECONDS)


def contents(files, root):
    return files.cat([key for key in files.find(root) if "leases/" not in key])


def stop_before_copy(monkeypatch, count, pause):
    """The holder loses its lease with `count` of a version's files in place."""
    copies = itertools.count()

    def copy(source, target):
        if next(copies) == count:
            pause()
        atomic.copy_in_store(source, target)

    monkeypatch.setattr(serving_folder, "copy_in_store", copy)


def test_the_lock_admits_one_at_a_time(root):
    start, inside = threading.Barrier(3), threading.Lock()

    def take_turns(_):
        for _ in range(4):
            start.wait(60)
            with lock.locked(locate(root)):
                assert inside.acquire(blocking=False)
                time.sleep(0.05)
                inside.release()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(take_turns, range(3)))


def test_processes_that_race_and_die_do_no_damage(store, files):
    script = (
        "import json; from benchmarks.races import race; from benchmarks.stores import Store; "
        f"print(json.dumps(race({store!r}, 1, lease_seconds=15)))"
    )
    ran = command(sys.executable, "-c", script, cwd=REPOSITORY)
    assert ran.returncode == 0, ran.stderr
    counts = json.loads(ran.stdout)
    assert (counts["pushes"], counts["kills"]) == (1, 1), ran.stderr
    assert not any(counts.get(fault) for fault in FAULTS)


def test_leases_of_a_release_are_cleared_and_other_files_stay(root, monkeypatch):
    folder = locate(root) / "leases"
    for name, content in {
        "6": "released",
        "7": "3",
        "2025/flat.pdf": "Ours?",
        "8": "Not a lease.",
    }.items():
        (folder / name).write_text(content)
    with monkeypatch.context() as patch:
        first_seen = {}
        assert lock._has_live_claims(folder, first_seen)
        patch.setattr(lock, "LEASE_SECONDS", 0)
        (folder / "7").write_text("4")  # Its holder is alive.
        assert lock._has_live_claims(folder, first_seen)
        assert not lock._has_live_claims(folder, first_seen)
    with lock.locked(locate(root)):
        pass
    assert atomic.files_below(folder) == [".keep", "2025/flat.pdf", "8"]


def test_a_storage_error_does_not_end_the_renewal(root, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 15)
    write, renewed = lock._Lease.write, threading.Event()

    def failing_once(lease, beat):
        if beat == 1:
            raise RuntimeError("The connection was reset.")
        write(lease, beat)
        if beat:
            renewed.set()

    monkeypatch.setattr(lock._Lease, "write", failing_once)
    with lock.locked(locate(root)):
        assert renewed.wait(60)
        lock.check_leases()


def test_a_renewal_that_comes_too_late_does_not_count(root, pause):
    lease = lock._Lease(locate(root))
    pause()
    lease.write(1)
    assert not lease.is_valid()


def test_a_holder_that_lost_its_lease_writes_and_removes_nothing(root, files, pause, monkeypatch):
    registry = registry_at(root)
    push(registry, "first")
    push(registry, "second")
    entry, before = stage(registry, "third"), contents(files, root)

    with registry.changing():
        pause()
        registry.prune(1)
        # That another has written an entry of this number is no success.
        with pytest.raises(lock.LeaseLostError, match="nothing more was written"):
            registry.add(Record(number=entry, status="accepted", reason=""))

    check = MonitorRecord(status="healthy", reason="", rows=1, labelled=0, digest="")
    with pytest.raises(lock.LeaseLostError):
        MonitoringLog(registry).add(check, lambda _, path: (path.write_text("a"), pause()), 1)

    monkeypatch.setattr(
        "tfx_boost.registry.promotion.changes_for_clients", lambda *_: pause() or []
    )
    with pytest.raises(lock.LeaseLostError):
        promote(registry, entry)
    assert contents(files, root) == before


def test_the_next_run_clears_half_a_version_and_its_number_stays_used(
    root, files, pause, monkeypatch
):
    registry = registry_at(root)
    push(registry, "first")
    stop_before_copy(monkeypatch, 2, pause)
    with pytest.raises(lock.LeaseLostError):
        push(registry, "stopped")
    assert len(atomic.files_below(registry.serving[2])) == 2

    assert push_to_restore(registry) is None
    assert atomic.files_below(registry.serving.path) == sorted(f"1/{it}" for it in MODEL_FILES)
    push(registry, "next")
    assert [(it.number, it.version) for it in registry.entries()] == [(3, 3), (1, 1)]


def test_the_half_upload_of_a_release_goes(root):
    registry = registry_at(root)
    pending = {"format_version": 1, "number": 1, "status": "pushed", "reason": "", "version": 1}
    pending["digests"] = {"model/variables/stale": hashlib.sha256(b"half").hexdigest()}
    (registry.folder(1) / "pending.json").write_text(json.dumps(pending))
    (registry.serving[1] / "variables" / "stale").write_text("half")
    push(registry, "next")
    assert served_content(registry) == "next"
    assert atomic.files_below(registry.serving.path) == sorted(f"2/{it}" for it in MODEL_FILES)


def test_so_it_is_without_a_registry(root, pause, monkeypatch, tmp_path):
    serving = ServingFolder(root)
    for name in MODEL_FILES:
        atomic.write_whole(Path(tmp_path, name), b"model")
    stop_before_copy(monkeypatch, 2, pause)
    with pytest.raises(lock.LeaseLostError):
        plain_push.push(serving, tmp_path)
    plain_push.settle_if_needed(serving)
    assert not atomic.files_below(serving[1])
    assert plain_push.push(serving, tmp_path) == 2
    assert plain_push.push(serving, tmp_path, unless_served=True) == 2


def test_a_pruned_model_is_gone_at_once(root):
    registry = registry_at(root)
    push(registry, "first")
    push(registry, "second", keep=1)
    assert [registry.has_model(it) for it in registry.newest_first()] == [True, False]


def test_missing_credentials_are_an_error_with_advice(bucket, tmp_path):
    nothing = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "")
    config = write_config(tmp_path, output=f"{bucket}/out")
    ran = tfx_boost("history", config, HOME=str(tmp_path), **nothing)
    assert ran.stderr.startswith("Error: S3: Unable to locate credentials. Check AWS_ACCESS_KEY_ID")


@pytest.mark.usefixtures("bucket", "warm")
def test_a_missing_bucket_ends_a_run_before_it_reads_the_data(tmp_path):
    data = {"path": str(REPOSITORY / "data/census.csv")}
    ran = tfx_boost("run", write_config(tmp_path, data=data, serving="s3://absent/serving"))
    assert ran.returncode == 1
    assert (
        "s3://absent/serving cannot be written to: The specified bucket does not exist"
        in ran.stderr
    )
    assert "ExampleGen" not in ran.stderr
