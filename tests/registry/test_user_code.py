import sys

import pytest

from tfx_boost.config.features import FeatureSettings
from tfx_boost.registry.baseline import code_digests
from tfx_boost.registry.user_code import source_files

FILES = {
    "own_entry.py": "import numpy, json, absent\ndef build():\n    from own_package.inner import a",
    "own_package/__init__.py": "raise SystemExit('It must not be run.')",
    "own_package/inner/a.py": "from ..b import *\nfrom . import c\nimport own_entry",
    "own_package/inner/c.py": "import importlib\nimportlib.import_module('own_late')",
    "own_package/b.py": "not valid python",
    "own_late.py": "",
    "own_package/unused.py": "",
}


@pytest.mark.parametrize("name", FILES)
def test_an_edit_counts_if_the_function_may_import_the_file(tmp_path, monkeypatch, name):
    for path, text in FILES.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    settings = FeatureSettings(preprocessing_fn="own_entry.build")
    before = code_digests(settings)
    (tmp_path / name).write_text(FILES[name] + "\nWEIGHT = 2")
    assert (code_digests(settings) != before) == ("unused" not in name)
    assert "own_package" not in sys.modules


def test_a_library_is_not_followed():
    assert len(source_files(["sklearn.metrics.f1_score"])) == 2
