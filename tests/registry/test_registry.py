import errno
import itertools
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.registry.pushing import push, registry_at, served_content
from tests.support.commands import command
from tests.support.tables import REPOSITORY
from tfx_boost.errors import ModelError
from tfx_boost.registry.decisions import accept, roll_back
from tfx_boost.registry.recovery import restore
from tfx_boost.registry.registry import MODEL


@pytest.fixture(params=["disk", "s3"])
def registry(request, tmp_path):
    return registry_at(tmp_path if request.param == "disk" else request.getfixturevalue("bucket"))


def statuses(registry):
    return [(record.status, record.version) for record in registry.newest_first()][::-1]


def test_rollback_serves_the_old_model_under_a_new_number_until_accepted(registry):
    push(registry, "first")
    push(registry, "second")
    assert roll_back(registry, 1).version == 3
    state = registry.state()
    assert (served_content(registry), state.is_held) == ("first", True)
    assert state.has_seen("second")

    accept(registry)
    state = registry.state()
    assert not state.is_held
    assert not state.has_seen("second")
    with pytest.raises(ModelError, match="It has: 1, 2, 3"):
        roll_back(registry, 9)


def test_retention_spares_the_served_model_the_best_one_and_every_record(registry):
    push(registry, "best")
    for number in range(3):
        push(registry, f"level {number}", keep=2, best=1)
    assert registry.serving.versions() == [3, 4]
    assert [(registry.folder(n) / MODEL).exists() for n in (1, 2, 3, 4)] == [
        True,
        False,
        True,
        True,
    ]
    assert len(statuses(registry)) == 4
    with pytest.raises(ModelError, match="was deleted"):
        roll_back(registry, 2)


def test_the_serving_folder_is_the_truth_and_numbers_are_never_used_again(tmp_path):
    registry = registry_at(tmp_path)
    push(registry, "first")
    push(registry, "second")
    shutil.rmtree(registry.serving[2])
    assert registry.state().serving.key == "first"
    push(registry, "third")
    assert registry.serving.versions() == [1, 3]


def test_a_lost_serving_folder_is_restored_from_the_registry(registry):
    push(registry, "first")
    registry.serving.path.fs.rm(registry.serving.path.path, recursive=True)
    with registry.changing():
        restore(registry)
    assert served_content(registry) == "first"
    assert statuses(registry) == [("pushed", 1), ("restored", 2)]


def test_pushes_at_once_take_turns_and_a_watcher_sees_only_whole_models(registry):
    push(registry, "first")
    with ThreadPoolExecutor(4) as pool:
        pushes = [pool.submit(push, registry, f"model {number}") for number in range(4)]
        while not all(future.done() for future in pushes):
            served_content(registry)
    assert [future.result() for future in pushes] == [None] * 4
    assert statuses(registry) == [("pushed", version) for version in range(1, 6)]


def assert_whole_and_recovers(registry, before, after):
    state = registry.state()
    assert state.serving.version == state.version
    assert served_content(registry) == {2: before, 3: after}[state.version]
    push(registry, "later", keep=2)
    assert served_content(registry) == "later"
    assert [version for _, version in statuses(registry)] == [*range(1, state.version + 2)]
    return state.version


@pytest.mark.parametrize(("action", "after"), [("push", "new"), ("rollback", "first")])
def test_kill_9_at_every_step_leaves_the_old_state_or_the_new(tmp_path, action, after):
    for content in ("first", "second"):
        push(registry_at(tmp_path / "state"), content)
    ran = command(
        sys.executable, "-m", "tests.registry.pushing", tmp_path / "state", action, cwd=REPOSITORY
    )
    assert ran.returncode == 0, ran.stderr
    versions = [
        assert_whole_and_recovers(registry_at(root), "second", after)
        for root in tmp_path.glob("state-*")
    ]
    assert len(versions) > 20
    assert set(versions) == {2, 3}


def test_a_disk_that_fills_at_any_write_leaves_the_old_state_or_the_new(tmp_path, monkeypatch):
    for room in itertools.count():
        registry, writes = registry_at(tmp_path / str(room)), itertools.count()
        push(registry, "first")
        push(registry, "second")

        def fsync(_, room=room, writes=writes):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                push(registry, "new")
                expected = 3
            except OSError:
                expected = 2
        assert assert_whole_and_recovers(registry, "second", "new") == expected
        if next(writes) <= room:
            break
    assert room > 5


def test_a_registry_from_a_newer_release_is_refused(tmp_path):
    registry = registry_at(tmp_path)
    push(registry, "first")
    (registry.folder(1) / "record.json").write_text('{"format_version": 2}')
    with pytest.raises(ModelError, match="A newer tfx-boost"):
        registry.state()
