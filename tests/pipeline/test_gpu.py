"""`trainer.device: cuda` through the pipeline, on the CUDA simulator."""

import sys

import pytest

from tests.support.commands import command, tfx_boost
from tests.support.tables import customers, run, save, write_config
from tests.trainer.samples import assert_same_model
from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError, DeviceError
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.trainer.gpu import simulator

STUMP = {"n_trees": 1, "max_depth": 1, "learning_rate": 1, "max_bins": 4}
TUNER = {"trials": 2, "folds": 2, "space": {"n_trees": [1], "l2": [9]}}


@pytest.fixture
def folder(tmp_path):
    save(customers(400)[["age", "churn"]], tmp_path / "data" / "1.csv")
    return tmp_path


@pytest.mark.parametrize(
    "settings", [{"trainer": STUMP | {"workers": 2}}, {"trainer": STUMP, "tuner": TUNER}]
)
@pytest.mark.usefixtures("warm")
def test_the_pushed_model_is_the_cpus(folder, settings):
    config = write_config(folder, **settings)
    expected = ServedModel.load(run(config, f"output={folder / 'cpu'}").model).ensemble
    assert_same_model(ServedModel.load(run(config, "trainer.device=cuda").model).ensemble, expected)
    assert run(config).status == "no_new_data"


def test_the_tuner_does_not_skip_a_trial_that_does_not_fit(folder, monkeypatch):
    monkeypatch.setattr(simulator, "_MEMORY", 4000)
    with pytest.raises(DeviceError, match="does not fit"):
        run(write_config(folder, trainer=STUMP | {"device": "cuda"}, tuner=TUNER))


def test_another_engine_among_the_learners_is_refused_with_the_config(folder):
    tuner = {"learners": ["boosting", {"engine": "lightgbm"}]}
    with pytest.raises(ConfigError, match="names 'lightgbm'"):
        load_config(write_config(folder, trainer={"device": "cuda"}, tuner=tuner))


@pytest.mark.parametrize("verb", ["run", "schedule"])
def test_without_a_gpu_the_command_stops_before_it_reads_the_data(folder, verb):
    config = write_config(folder, trainer={"device": "cuda"}, schedule="0 3 * * *")
    ran = tfx_boost(verb, config, NUMBA_ENABLE_CUDASIM="0", CUDA_VISIBLE_DEVICES="-1")
    assert ran.returncode == 1
    assert "nvidia-smi" in ran.stderr
    assert not (folder / "out" / "artifacts").exists()


@pytest.mark.parametrize(
    "start",
    [
        "from tfx_boost.runtime.imports import importing_quickly\nwith importing_quickly(): pass",
        "from tfx_boost.export import training_rows as t\n"
        "t.TrainingRows = lambda *_: None\nt.open_shard(t.Cluster(), '', '', False, [])",
    ],
)
def test_the_gpus_are_hidden_from_tensorflow_alone(start):
    program = (
        "import os, tensorflow as tf\n"
        "os.environ.pop('CUDA_VISIBLE_DEVICES', None)\n"
        "tf.config.set_visible_devices = print\n"
        f"{start}\nprint(os.environ.get('CUDA_VISIBLE_DEVICES'))"
    )
    ran = command(sys.executable, "-c", program)
    assert ran.stdout == "[] GPU\nNone\n", ran.stderr[-2000:]
