"""Races pushes against each other on object stores, kills some, and counts the damage.

python -m benchmarks.races [--races 100] [--stores minio ...]
"""

import argparse
import contextlib
import fcntl
import itertools
import multiprocessing
import os
import random
import signal
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

from fsspec.asyn import sync_wrapper

from benchmarks.stores import STORES, running
from tfx_boost.registry.record import Record
from tfx_boost.registry.recovery import push_to_restore
from tfx_boost.registry.registry import MODEL, Registry
from tfx_boost.storage import lock

FILES = ("saved_model.pb", "variables/variables.index", "assets.extra/card.json")
FAULTS = ("mixed versions", "lost records", "numbers used twice", "two holders", "crashes")
_RACES_PER_REGISTRY = 5
_WRITES_PER_PUSH = {"s3": 20, "gs": 27}


def race(store, races, *, rivals=2, lease_seconds=4.0, seed=0):
    """In every third race, one rival gets SIGKILL just before a write that is drawn at random."""
    # Forked from a process that has imported what they need, and has no threads.
    processes = multiprocessing.get_context("forkserver")
    clients = {"s3": ["s3fs", "aiobotocore.session"], "gs": ["gcsfs"]}[store.protocol]
    processes.set_forkserver_preload(["tfx_boost.registry.recovery", *clients])
    draws, counts, n_writes = random.Random(seed), Counter(), _WRITES_PER_PUSH[store.protocol]
    for first in range(0, races, _RACES_PER_REGISTRY):
        root = store.new_folder()
        with tempfile.TemporaryDirectory() as journal:
            for number in range(first, min(first + _RACES_PER_REGISTRY, races)):
                start = processes.Barrier(rivals)
                deaths = [draws.randint(1, n_writes) if number % 3 == 0 else 0]
                shared = (dict(os.environ), root, journal, start, lease_seconds)
                pushes = [
                    processes.Process(target=_push, args=(*shared, f"{number}-{rival}", dies_at))
                    for rival, dies_at in enumerate(deaths + [0] * (rivals - 1))
                ]
                for push in pushes:
                    push.start()
                for push in pushes:
                    push.join()
                    outcome = {0: "pushes", -signal.SIGKILL: "kills"}.get(push.exitcode, "crashes")
                    counts[outcome] += 1
            counts.update(_damage(root, Path(journal), lease_seconds))
    return counts


def _registry(root):
    return Registry(f"{root}/registry", f"{root}/serving")


def _push(environment, root, journal, start, lease_seconds, name, dies_at):
    """Each file of the model holds `name`. The journal, on the local disk, says what happened."""
    os.environ.update(environment)
    lock.LEASE_SECONDS = lease_seconds
    registry, model = _registry(root), Path(journal, "models", name)
    for file in FILES:
        (model / MODEL / file).parent.mkdir(parents=True, exist_ok=True)
        (model / MODEL / file).write_text(name)
    _watch_writes(registry.path.fs, journal, name, dies_at)
    registry.serving.newest()  # Connects, so that all are ready at the start.
    start.wait(timeout=120)
    with registry.changing(), _alone(journal, name):
        number, version = registry.next_entry()
        record = Record(number=number, status="pushed", reason="", version=version, key=name)
        registry.add(record, model)
    Path(journal, f"pushed {version} {name}").touch()


@contextlib.contextmanager
def _alone(journal, name):
    with Path(journal, "lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            Path(journal, f"overlap {name}").touch()
        yield


def _watch_writes(file_system, journal, name, dies_at):
    is_s3 = "s3" in file_system.protocol
    method, describe = ("_call_s3", _s3_request) if is_s3 else ("_request", _gcs_request)
    call, writes = getattr(file_system, method), itertools.count(1)

    async def watched(*arguments, **options):
        verb, key = describe(*arguments, **options)
        if verb in ("put", "post", "copy", "delete"):
            if next(writes) == dies_at:
                os.kill(os.getpid(), signal.SIGKILL)
            version = key.partition("/serving/")[2].partition("/")[0]
            if version.isdecimal() and verb != "delete":
                Path(journal, f"wrote {version} {name}").touch()
        return await call(*arguments, **options)

    setattr(file_system, method, watched)
    if is_s3:
        file_system.call_s3 = sync_wrapper(watched, obj=file_system)


def _s3_request(method, *_, **options):
    return method.partition("_")[0], options.get("Key", "")


def _gcs_request(method, path, *parts, **_):
    """A copy names its target last. An upload names it only in its body, and is no version's."""
    return method.lower(), parts[-1] if parts else ""


def _damage(root, journal, lease_seconds):
    with mock.patch.object(lock, "LEASE_SECONDS", lease_seconds):
        push_to_restore(registry := _registry(root))  # As the next run begins.
    served, file_system = {}, registry.path.fs
    for key in file_system.find(f"{root}/serving"):
        version, _, file = key.partition("/serving/")[2].partition("/")
        if version.isdecimal():
            served.setdefault(version, {})[file] = file_system.cat_file(key).decode()

    def noted(verb):
        return {tuple(path.name.split()[1:]) for path in journal.glob(f"{verb} *")}

    whole = {
        (version, name)
        for version, files in served.items()
        if files == dict.fromkeys(FILES, name := files.get(FILES[0]))
    }
    recorded = {(str(record.version), record.key) for record in registry.newest_first()}
    writers = Counter(version for version, _ in noted("wrote"))
    assert whole <= noted("wrote"), "The writes were not watched."
    return {
        "mixed versions": len(served) - len(whole),
        "lost records": len((recorded ^ whole) | (noted("pushed") - recorded)),
        "numbers used twice": sum(count > 1 for count in writers.values()),
        "two holders": len(noted("overlap")),
        "half versions cleared": len(writers.keys() - served.keys()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--races", type=int, default=100)
    parser.add_argument("--rivals", type=int, default=2)
    parser.add_argument("--stores", nargs="+", choices=STORES, default=STORES)
    options = parser.parse_args()
    columns, faults = ("pushes", "kills", "half versions cleared", *FAULTS), 0
    print("| Store | Races |", " | ".join(map(str.capitalize, columns)), "|")
    print("| --- " * (len(columns) + 2) + "|")
    for name in options.stores:
        with running(name) as store, store.selected():
            counts = race(store, options.races, rivals=options.rivals)
        cells = [name, options.races, *(counts[column] for column in columns)]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        faults += sum(counts[fault] for fault in FAULTS)
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
