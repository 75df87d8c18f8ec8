import pytest

from tfx_boost.errors import TfxBoostError
from tfx_boost.kubeflow import mirror
from tfx_boost.kubeflow.mirror import keep_mirroring, mirror_once
from tfx_boost.registry.file_checks import LOADED_BY_A_SERVER
from tfx_boost.serving.layout import ENSEMBLE_FILE, GRAPH_FILE
from tfx_boost.storage.location import locate

WELL_FORMED = {
    GRAPH_FILE: b"\x08\x01",
    "variables/variables.index": bytes.fromhex("57fb808b247547db"),
}


def upload(serving, version, names=(ENSEMBLE_FILE, *LOADED_BY_A_SERVER[::-1])):
    for name in names:
        path = locate(f"{serving}/{version}/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(WELL_FORMED.get(name, f"model {version}".encode()))


def held(folder):
    return sorted(int(path.name) for path in folder.iterdir() if path.name.isdecimal())


def test_a_mirror_follows_whole_versions_only(bucket, tmp_path):
    serving = f"{bucket}/serving"
    assert mirror_once(serving, tmp_path) is None
    upload(serving, 1)
    upload(serving, 2, [ENSEMBLE_FILE])
    assert (mirror_once(serving, tmp_path), held(tmp_path)) == (1, [1])
    assert mirror_once(serving, tmp_path) is None
    for version in (3, 10):
        upload(serving, version)
        assert mirror_once(serving, tmp_path) == version
    assert held(tmp_path) == [3, 10]
    assert (tmp_path / "10" / ENSEMBLE_FILE).read_text() == "model 10"

    locate(f"{serving}/10/{GRAPH_FILE}").unlink()
    mirror_once(serving, tmp_path)
    assert held(tmp_path) == [3]


@pytest.mark.parametrize("name", LOADED_BY_A_SERVER)
def test_a_damaged_version_is_passed_over_until_it_is_mended(tmp_path, capsys, name):
    source, copy = tmp_path / "source", tmp_path / "copy"
    upload(source, 2)
    (damaged := source / "2" / name).write_bytes(b"" if "data" in name else b"\x08")
    with pytest.raises(TfxBoostError, match="no version that a server could load"):
        mirror_once(str(source), copy)
    upload(source, 1)
    assert (mirror_once(str(source), copy), held(copy)) == (1, [1])
    assert f"its {name} is damaged" in capsys.readouterr().err
    upload(source, 2, [name])
    assert (mirror_once(str(source), copy), held(copy)) == (2, [1, 2])
    assert (copy / "2" / name).read_bytes() == damaged.read_bytes()


def test_a_mirror_never_deletes_originals(tmp_path):
    for folder, version in [("one", 9), ("other", 1), ("other", 2)]:
        upload(tmp_path / folder, version)
    with pytest.raises(TfxBoostError, match="empty folder"):
        mirror_once(str(tmp_path / "one"), tmp_path / "other")
    assert held(tmp_path / "other") == [1, 2]


def test_a_folder_without_versions_is_named(tmp_path):
    with pytest.raises(TfxBoostError, match="typo holds no version"):
        keep_mirroring(str(tmp_path / "typo"), tmp_path / "copy", None)


def test_a_mirror_outlasts_a_failed_copy(tmp_path, monkeypatch, capsys):
    source, copy = tmp_path / "source", tmp_path / "copy"
    upload(source, 1)

    def between_looks():
        upload(source, 2)
        (copy / "2").write_text("In the way.")
        yield
        (copy / "2").unlink()
        yield
        raise KeyboardInterrupt

    changes = between_looks()
    monkeypatch.setattr(mirror.time, "sleep", lambda _: next(changes))
    with pytest.raises(KeyboardInterrupt):
        keep_mirroring(str(source), copy, 30)
    assert "tried again" in capsys.readouterr().err
    assert (copy / "2" / ENSEMBLE_FILE).read_text() == "model 2"
