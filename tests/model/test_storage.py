import dataclasses

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal

from tests.model.ensembles import ensembles, random_ensemble
from tfx_boost.errors import ModelError
from tfx_boost.model.batch import Feature
from tfx_boost.model.ensemble import ARRAY_TYPES, Ensemble
from tfx_boost.model.prediction import predict_margins
from tfx_boost.model.storage import load_ensemble, save_ensemble


@pytest.fixture
def path(tmp_path):
    save_ensemble(random_ensemble(), tmp_path / "ensemble")
    return tmp_path / "ensemble"


def rewrite(path, **changes):
    with np.load(path) as archive:
        arrays = dict(archive) | changes
    with path.open("wb") as file:
        np.savez(file, **arrays)


@given(ensemble=ensembles())
def test_every_field_comes_back(tmp_path_factory, ensemble):
    ensemble = dataclasses.replace(
        ensemble,
        features=(*ensemble.features, Feature('größe "1"\0')),
        offset_name="years",
        loss_parameters={"quantile": 0.1},
    )
    path = tmp_path_factory.mktemp("model") / "ensemble"
    save_ensemble(ensemble, path)
    loaded = load_ensemble(path)
    for field in dataclasses.fields(Ensemble):
        if field.name in ARRAY_TYPES:
            assert_array_equal(getattr(loaded, field.name), getattr(ensemble, field.name))
        else:
            assert getattr(loaded, field.name) == getattr(ensemble, field.name)


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:-99], flip_a_bit])
def test_a_damaged_file_is_refused_by_name(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ModelError, match=str(path)):
        load_ensemble(path)


def test_an_absent_file_is_refused_by_name(tmp_path):
    with pytest.raises(ModelError, match="nothing"):
        load_ensemble(tmp_path / "nothing")


def test_a_newer_format_is_refused(path):
    rewrite(path, version=2)
    with pytest.raises(ModelError, match="version 2"):
        load_ensemble(path)


def test_nothing_is_unpickled(path):
    rewrite(path, gain=np.array([{}]))
    with pytest.raises(ModelError, match="pickle"):
        load_ensemble(path)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("left", lambda left: left + 1000, "child lies"),
        ("left", np.zeros_like, "child lies"),
        ("feature", lambda feature: np.where(feature == 0, 4, feature), "feature that does not"),
        ("feature", lambda feature: np.append(-1, feature[1:]), "no parent"),
        ("tree_output", lambda output: output + 1, "output that does not"),
        ("tree_start", lambda start: start[::-1], "tree_start"),
        ("threshold", lambda threshold: threshold * np.nan, "threshold is NaN"),
        ("value", lambda value: value[1:], "shape"),
        ("value", lambda value: value * np.inf, "finite"),
        ("cover", np.negative, "negative"),
        ("categories", lambda codes: codes + 5, "code that"),
        ("categories", np.zeros_like, "ascend"),
        ("category_start", lambda start: start + 1, "category_start"),
    ],
)
def test_an_invalid_ensemble_is_never_loaded_saved_or_run(path, name, change, message):
    valid = load_ensemble(path)
    changes = {name: change(getattr(valid, name))}
    invalid = dataclasses.replace(valid, **changes)
    with pytest.raises(ModelError, match=message):
        predict_margins(invalid, np.zeros((1, 4)))
    with pytest.raises(ModelError, match=message):
        save_ensemble(invalid, path)
    assert_array_equal(getattr(load_ensemble(path), name), getattr(valid, name))
    rewrite(path, **changes)
    with pytest.raises(ModelError, match=message):
        load_ensemble(path)
