import threading

import pytest

from tfx_boost.runtime.threads import run_ranges, run_tasks


def test_ranges_cover_every_row_once_even_when_nested():
    seen = []
    run_tasks(lambda _: run_ranges(lambda *span: seen.extend(range(*span)), 10, 4, 3), 5, 3)
    assert sorted(seen) == sorted([*range(10)] * 5)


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
