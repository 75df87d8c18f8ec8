import sys

from tfx_boost.runtime.libraries import library_versions


def test_tensorflow_may_be_its_build_for_cpus(tmp_path, monkeypatch):
    (info := tmp_path / "tensorflow_cpu-2.21.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: tensorflow_cpu\nVersion: 2.21.0\n")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(tmp_path)])
        versions = library_versions()
    assert versions == {"tensorflow-cpu": "2.21.0"}
