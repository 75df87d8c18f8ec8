"""Files that another process reads while a run imports TFX."""

import contextlib
import subprocess
import sys

import pytest

from tests.support.tables import customers, run, save, write_config
from tfx_boost.config.loading import load_config
from tfx_boost.errors import DataError
from tfx_boost.examples import writing
from tfx_boost.examples.head_start import head_start, take_written
from tfx_boost.pipeline import early_reading
from tfx_boost.storage.atomic import files_below


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setattr(early_reading, "LEAST_BYTES", 0)
    save(customers(600), tmp_path / "data/1.csv")
    return write_config(tmp_path, features={"exclude": ["plan"]})


@contextlib.contextmanager
def begun(config):
    task = early_reading.task_of(load_config(config))
    with head_start(task, config.parent / "early"):
        yield task
    assert not (config.parent / "early").exists()


def newest_examples(output):
    folder = max(output.glob("artifacts/ExampleGen/examples/*"), key=lambda it: int(it.name))
    return {name: (folder / name).read_bytes() for name in files_below(folder)}


def test_a_first_and_a_later_run_take_the_examples_that_they_would_write(config, monkeypatch):
    for seed in (1, 2):
        save(customers(600, seed=seed), config.parent / f"data/{seed}.csv")
        run(config, f"output={config.parent / 'plain'}")
        with begun(config), monkeypatch.context() as patches:
            patches.delattr(writing, "write_examples")
            run(config)
        assert newest_examples(config.parent / "out") == newest_examples(config.parent / "plain")


def test_examples_of_another_task_are_not_taken(config, tmp_path):
    with begun(config):
        save(customers(600, seed=1), tmp_path / "data/2.csv")
        assert not take_written(early_reading.task_of(load_config(config)), tmp_path)


def test_an_error_in_the_files_is_the_usual_one(config, tmp_path):
    save(customers(600).drop(columns="churn"), tmp_path / "data/1.csv")
    with begun(config), pytest.raises(DataError, match="churn"):
        run(config)


@pytest.mark.parametrize("setting", ["beam_args=[--direct_num_workers=2]", "output=s3://a/b"])
def test_work_that_is_done_or_kept_elsewhere_gets_no_head_start(config, setting):
    assert early_reading.task_of(load_config(config, [setting])) is None


def test_the_process_can_start_before_arrow_is_imported():
    program = "import sys, tfx_boost.pipeline.early_reading; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
