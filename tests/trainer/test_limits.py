import numpy as np
import pytest
from pydantic import ValidationError

from tests.trainer.samples import SQUARED
from tfx_boost import BoostedTreesRegressor
from tfx_boost.config.trainer import MOST_ROUNDS, TrainerSettings
from tfx_boost.config.tuner import TunerSettings
from tfx_boost.errors import ConfigError
from tfx_boost.trainer.resolved_settings import resolve
from tfx_boost.trainer.tuning.learners import candidates
from tfx_boost.trainer.tuning.proposals import propose


@pytest.mark.parametrize(
    ("section", "name"),
    [
        (section, name)
        for section in (TrainerSettings, TunerSettings)
        for name, field in section.model_fields.items()
        if field.annotation in (int, int | None) and name != "seed"
    ],
)
def test_every_whole_number_has_an_upper_bound(section, name):
    with pytest.raises(ValidationError, match=f"{name}\n.*less than or equal to"):
        section(**{name: 10**13})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"space": {"n_trees": {"low": 1, "high": 1e9}}}, "n_trees cannot be"),
        ({"space": {"l2": list(range(2000))}}, "at most 1000"),
        ({"space": {f"engine_options.x{n}": [0, 1] for n in range(200)}}, "at most 100"),
        ({"learners": ["boosting"] * 200}, "at most 100"),
    ],
)
def test_a_search_space_is_bounded(values, message):
    with pytest.raises(ValidationError, match=message):
        TunerSettings(**values)


def test_a_wide_range_of_whole_numbers_is_never_listed():
    tuner = TunerSettings(space={"engine_options.x": {"low": 1, "high": 1e15, "integer": True}})
    assert propose(candidates(TrainerSettings(engine="xgboost"), tuner), [], tuner)


def test_a_tiny_learning_rate_gets_a_bounded_patience():
    assert resolve(TrainerSettings(learning_rate=1e-320), SQUARED, 100, 1).patience == MOST_ROUNDS


def test_the_estimators_name_the_bound():
    with pytest.raises(ConfigError, match=r"n_trees=1000000000.*1000000$"):
        BoostedTreesRegressor(n_trees=1e9).fit(np.eye(3), [1, 2, 3])
