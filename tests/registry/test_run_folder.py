import time

import pytest

from tfx_boost.errors import DataError, TfxBoostError
from tfx_boost.storage.atomic import files_below, write_whole
from tfx_boost.storage.location import locate
from tfx_boost.storage.run_folder import RUNS_FOLDER, RunFolder, temporary_folder

HOUR = 3600


@pytest.fixture(params=["disk", "store"])
def output(request, tmp_path):
    return f"{tmp_path if request.param == 'disk' else request.getfixturevalue('bucket')}/o[1]"


def started(output, may_retry=True):
    folder = RunFolder.create(output, may_retry)
    write_whole(folder.path / "examples/rows", b"rows")
    return folder


def has_rows(folder):
    return "examples/rows" in files_below(folder.path)


def test_a_later_run_clears_what_has_rested_too_long_and_nothing_else(output, monkeypatch):
    killed, slow, failed = (started(output) for _ in range(3))
    others = locate(output) / RUNS_FOLDER / "run-1/notes"
    write_whole(others, b"not ours")
    with pytest.raises(OSError, match="full"), failed.in_use():
        raise OSError("full")

    def left_after(hours):
        monkeypatch.setattr("tfx_boost.storage.run_folder.time", Clock(hours * HOUR))
        started(output)
        return [has_rows(it) for it in (killed, slow, failed)]

    assert left_after(1) == [True, True, True]
    assert left_after(40) == [True, True, False]
    with slow.in_use():
        assert left_after(80) == [False, True, False]
    assert others.exists()
    with pytest.raises(TfxBoostError, match="Start a new run"), killed.in_use():
        pass


class Clock:
    def __init__(self, ahead):
        self.time = lambda: time.time() + ahead


@pytest.mark.parametrize(("may_retry", "error"), [(True, DataError), (False, KeyboardInterrupt)])
def test_a_failure_that_no_retry_can_mend_clears_the_folder(output, may_retry, error):
    folder = started(output, may_retry)
    with pytest.raises(error), folder.in_use():
        raise error("no")
    assert not files_below(folder.path)


def test_a_temporary_folder_goes_with_its_files(output):
    with temporary_folder(locate(output)) as folder:
        (folder / "file").write_bytes(b"1")
    assert not files_below(locate(output))
