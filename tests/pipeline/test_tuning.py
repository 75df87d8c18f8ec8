"""The Tuner between Transform and Trainer, run after run."""

import json
from pathlib import Path

import keras_tuner
import pytest

from tests.support.tables import run, save, undated, write_config
from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError
from tfx_boost.serving.served_model import ServedModel


def test_the_trainer_takes_the_tuners_settings_and_the_next_run_reuses_them(tmp_path):
    save(undated(), tmp_path / "data" / "1.csv")
    config = write_config(
        tmp_path,
        trainer={"n_trees": 20, "max_depth": 1, "learning_rate": 0.001},
        tuner={"trials": 3, "every": 2, "space": {"learning_rate": [0.3], "max_depth": [2]}},
    )
    first = run(config)
    assert first.status == "pushed"
    assert "The tuner ran 2 trials" in Path(first.report).read_text("utf-8")
    (artifact,) = tmp_path.glob("out/artifacts/Tuner/*/*/best_hyperparameters.txt")
    tuned = keras_tuner.HyperParameters.from_config(json.loads(artifact.read_bytes()))
    ensemble = ServedModel.load(first.model).ensemble
    assert (tuned["learning_rate"], tuned["n_trees"]) == (0.3, ensemble.n_trees)
    assert len(list(ensemble.levels())) == 3

    save(undated(seed=1), tmp_path / "data" / "2.csv")
    assert any("did not search" in note for note in run(config).notes)


def test_a_tuner_with_a_warm_start_is_refused(tmp_path):
    config = write_config(tmp_path, tuner={"trials": 3}, retraining={"warm_start": True})
    with pytest.raises(ConfigError, match="warm_start"):
        load_config(config)
