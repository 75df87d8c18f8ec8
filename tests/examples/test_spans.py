import os
import sys
import threading
import time
from pathlib import Path

import pytest

from tfx_boost.config.data import DataSettings
from tfx_boost.config.retraining import RetrainingSettings
from tfx_boost.errors import DataError
from tfx_boost.examples.fetching import fetched
from tfx_boost.examples.spans import select_files


def select(folder, pattern, settle_seconds=0, **settings):
    retraining = RetrainingSettings(settle_seconds=settle_seconds, **settings)
    return select_files(DataSettings(path=str(folder / pattern)), retraining, [str(folder / "out")])


def names(folder, paths):
    return [str(Path(path).relative_to(folder)) for path in paths]


def write(folder, *files):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"x,y\n{name},1\n")


@pytest.mark.parametrize(
    ("pattern", "older", "newest_two"),
    [
        ("span-{SPAN}/*", ["span-2/a.csv", "span-x/a.csv"], ["span-9/a.csv", "span-10/a.csv"]),
        ("span-{SPAN}", ["span-2/a.csv"], ["span-9/a.csv", "span-9/b.csv", "span-10/a.csv"]),
        ("rows_{SPAN}.csv", ["rows_1.csv", "rows_3_old.csv"], ["rows_2.csv", "rows_11.csv"]),
        ("{DD}.{MM}.{YYYY}.csv", ["31.01.2023.csv"], ["02.12.2023.csv", "01.01.2024.csv"]),
        ("*.csv", ["day-1.csv"], ["day-2.csv", "day-10.csv"]),
        ("", ["2024-01/a.csv", "out/z.csv"], ["2024-02/a.csv", "2024-02/b.csv", "2024-03/a.csv"]),
    ],
)
def test_the_window_holds_the_newest_spans(tmp_path, pattern, older, newest_two):
    folder = tmp_path / "data [1]"
    write(folder, *older, *newest_two)
    assert names(folder, select(folder, pattern, window=2).files) == newest_two
    assert older[0] in names(folder, select(folder, pattern).files)


def test_a_change_that_keeps_size_and_time_is_seen(tmp_path):
    write(tmp_path, "a.csv")
    before, status = select(tmp_path, "a.csv"), (tmp_path / "a.csv").stat()
    (tmp_path / "a.csv").write_text("x,y\na.csv,0\n")
    os.utime(tmp_path / "a.csv", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert select(tmp_path, "a.csv").files != before.files
    with (
        pytest.raises(DataError, match="changed while it was being read"),
        fetched(before, DataSettings(path=str(tmp_path))),
    ):
        pass


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells who has a file open.")
def test_a_span_with_a_file_open_for_writing_is_left_out(tmp_path):
    write(tmp_path, "1/a.csv", "2/a.csv", "2/b.csv")
    with (tmp_path / "2/b.csv").open("a"):
        selection = select(tmp_path, "{SPAN}/*", window=1)
    assert names(tmp_path, selection.files) == ["1/a.csv"]
    assert names(tmp_path, selection.unfinished) == ["2/a.csv", "2/b.csv"]


def test_a_file_that_keeps_growing_is_left_out(tmp_path):
    write(tmp_path, "1.csv", "2.csv")
    done = threading.Event()

    def append():
        while not done.is_set():
            with (tmp_path / "2.csv").open("a") as file:
                file.write("1,1\n")
            time.sleep(0.01)

    threading.Thread(target=append).start()
    try:
        assert names(tmp_path, select(tmp_path, "*.csv", settle_seconds=1).files) == ["1.csv"]
    finally:
        done.set()
