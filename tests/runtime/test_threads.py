import threading

import pytest

from tfx_boost.runtime import threads
from tfx_boost.runtime.threads import run_ranges, run_tasks


def test_ranges_cover_every_row_once_even_when_nested():
    seen = []
    run_tasks(lambda _: run_ranges(lambda *span: seen.extend(range(*span)), 10, 4, 3), 5, 3)
    assert sorted(seen) == sorted([*range(10)] * 5)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 256),
        ({"cpu.max": "max 100000"}, 256),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 256),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_a_containers_quota_is_read_under_both_cgroup_versions(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(threads, "_CGROUP", tmp_path)
    assert threads._container_cores.__wrapped__() == cores


def test_tasks_run_at_the_same_time():
    barrier, places = threading.Barrier(3, timeout=30), set()
    run_tasks(lambda _: places.add(barrier.wait()), 3, 3)
    assert places == {0, 1, 2}


def test_an_error_on_any_thread_reaches_the_caller():
    barrier, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def fail_on_the_helper(_):
        barrier.wait()
        if threading.current_thread() is not caller:
            raise KeyError("from the helper")

    with pytest.raises(KeyError, match="from the helper"):
        run_tasks(fail_on_the_helper, 2, 2)
