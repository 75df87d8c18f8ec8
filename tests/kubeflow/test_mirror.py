import pytest

from tfx_boost.errors import TfxBoostError
from tfx_boost.kubeflow import mirror
from tfx_boost.kubeflow.mirror import keep_mirroring, mirror_once
from tfx_boost.registry.file_checks import LOADED_BY_A_SERVER, first_unservable
from tfx_boost.registry.loading import model_on_disk
from tfx_boost.serving.digests import write_digests
from tfx_boost.serving.layout import (
    DIGESTS_FILE,
    ENSEMBLE_FILE,
    GRAPH_FILE,
    ROLLBACK_FILE,
    STAGING_FOLDER,
    find_model,
)
from tfx_boost.storage.atomic import files_below, remove_files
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
    assert (mirror_once(serving, tmp_path), held(tmp_path)) == (None, [3, 10])
    remove_files(locate(f"{serving}/10"), files_below(locate(f"{serving}/10")))
    assert (mirror_once(serving, tmp_path), held(tmp_path)) == (None, [3])


@pytest.mark.parametrize("fault", ["cut", "gone", "another model"])
def test_a_mirror_replaces_a_copy_that_is_not_the_original(tmp_path, fault):
    source, copy = tmp_path / "source", tmp_path / "copy"
    upload(source, 1)
    write_digests(source / "1")
    mirror_once(str(source), copy)
    if fault == "another model":
        (source / "1" / GRAPH_FILE).write_bytes(b"\x08\x02")
        write_digests(source / "1")
    elif fault == "cut":
        (copy / "1" / GRAPH_FILE).write_bytes(b"\x08")
    else:
        (copy / "1" / GRAPH_FILE).unlink()
    assert [mirror_once(str(source), copy) for _ in range(2)] == [1, None]
    assert (copy / "1" / GRAPH_FILE).read_bytes() == (source / "1" / GRAPH_FILE).read_bytes()


@pytest.mark.parametrize("name", [GRAPH_FILE, DIGESTS_FILE])
def test_a_sound_copy_outlasts_damage_to_its_original(tmp_path, name):
    source, copy = tmp_path / "source", tmp_path / "copy"
    for version in (1, 2):
        upload(source, version)
        write_digests(source / str(version))
    mirror_once(str(source), copy)
    (source / "2" / name).write_bytes(b"\x08")
    assert (mirror_once(str(source), copy), held(copy)) == (None, [2])
    assert first_unservable(copy / "2") is None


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


def test_a_rollback_in_a_store_counts_once_its_upload_has_ended(bucket, tmp_path):
    serving, parts = f"{bucket}/serving", [ENSEMBLE_FILE, ROLLBACK_FILE]
    upload(serving, 1)
    upload(f"{serving}/{STAGING_FOLDER}", 2, parts)
    upload(serving, 2, parts)
    assert mirror_once(serving, tmp_path / "during") == 1
    assert model_on_disk(serving, tmp_path / "read").name == "1"

    remove_files(locate(f"{serving}/{STAGING_FOLDER}/2"), parts)
    with pytest.raises(TfxBoostError, match="was rolled back"):
        mirror_once(serving, tmp_path / "after")
    with pytest.raises(TfxBoostError, match="was rolled back"):
        find_model(model_on_disk(serving, tmp_path / "read"))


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
