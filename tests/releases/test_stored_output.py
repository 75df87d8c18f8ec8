"""Each archive here is a project as a release left it. None may ever be changed or removed."""

import json
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from tests.releases.make_fixture import sample_rows
from tests.support.tables import run
from tfx_boost.config.loading import load_config
from tfx_boost.registry.decisions import accept, roll_back
from tfx_boost.registry.registry import open_registry
from tfx_boost.serving.served_model import ServedModel


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_its_models_score_alike_and_its_registry_carries_on(release, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"{release}.tar.xz"), tmp_path)
    config = tmp_path / "churn.yaml"
    registry = open_registry(load_config(config).project)
    for version, margins in json.loads((tmp_path / "margins.json").read_text()).items():
        assert_allclose(ServedModel.load(registry.serving[version]).margins(sample_rows()), margins)
    statuses = [record.status for record in registry.newest_first()]
    assert statuses == ["pushed", "not_blessed", "pushed"]

    roll_back(registry, 1)
    accept(registry)
    outcome = run(config)
    assert (outcome.status, registry.serving.newest()) == ("pushed", 4)
    assert "serving model" in outcome.reason
