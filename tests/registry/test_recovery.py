"""Registries that were damaged, emptied or shared, with the real models of a release."""

import json
import shutil
from pathlib import Path

import pytest

from tests.registry.pushing import push, registry_at, served_content
from tests.support.tables import REPOSITORY
from tfx_boost.config.loading import load_config
from tfx_boost.errors import ModelError, TfxBoostError
from tfx_boost.evaluation.results import Evaluation
from tfx_boost.kubeflow.mirror import mirror_once
from tfx_boost.registry.baseline import BaselineFolder, start_run, write_baseline
from tfx_boost.registry.decisions import accept, roll_back
from tfx_boost.registry.file_checks import LOADED_BY_A_SERVER
from tfx_boost.registry.loading import load
from tfx_boost.registry.push_rules import refusal_of
from tfx_boost.registry.record import Record
from tfx_boost.registry.recovery import restore
from tfx_boost.registry.registry import EVALUATION, Registry, open_registry
from tfx_boost.serving.layout import ENSEMBLE_FILE, GRAPH_FILE, WARM_UP_FILE

MODEL_FILES = [
    "saved_model.pb",
    "variables/variables.index",
    "assets.extra/card.json",
    "assets.extra/table.json",
    "assets.extra/ensemble.npz",
]


@pytest.fixture(params=["digests", "0.1.0", "0.2.0"])
def config(request, tmp_path):
    """Entry 1 pushed version 1, entry 2 was refused, and entry 3 pushed version 2."""
    release = request.param.replace("digests", "0.2.0")
    shutil.unpack_archive(REPOSITORY / "tests" / "releases" / f"{release}.tar.xz", tmp_path)
    config = load_config(tmp_path / "churn.yaml")
    if request.param == "digests":
        registry = open_registry(config.project)
        for record in registry.newest_first():
            registry.add(record.model_copy(update={"digests": registry.files(record).digests}))
    return config


def truncate(path):
    path.write_bytes(path.read_bytes()[:-20])


def baseline_of(config):
    folder = Path(config.output, "baseline")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    write_baseline(config, folder)
    return BaselineFolder(folder)


def test_a_whole_project_shows_no_damage(config):
    start = baseline_of(config).start
    assert (start.damage, start.notes, start.state.version) == (None, [], 2)


@pytest.mark.parametrize("name", MODEL_FILES)
def test_rollback_takes_an_intact_copy_and_never_a_damaged_one(config, name):
    registry = open_registry(config.project)
    stored, whole = registry.folder(1) / "model" / name, (registry.serving[1] / name).read_bytes()
    truncate(stored)
    truncate(registry.serving[1] / name)
    with pytest.raises(ModelError, match=r"damaged or missing\. Put the file back"):
        roll_back(registry, 1)
    assert registry.serving.versions() == [1, 2]

    (registry.serving[1] / name).write_bytes(whole)
    roll_back(registry, 1)
    assert (registry.serving[3] / name).read_bytes() == stored.read_bytes() == whole


@pytest.mark.parametrize("is_restored", [False, True])
@pytest.mark.parametrize("name", LOADED_BY_A_SERVER)
def test_a_rolled_back_model_never_stands_in_for_a_damaged_one(config, tmp_path, name, is_restored):
    registry, mirror = open_registry(config.project), tmp_path / "mirror"
    version = roll_back(registry, 1).version
    if is_restored:
        shutil.rmtree(registry.serving[version] / "variables")
        version = restore(registry).version
        shutil.rmtree(registry.serving[version - 1])
    (registry.serving[version] / name).unlink()
    with pytest.raises(TfxBoostError, match=f"{version} is damaged, and the version before was"):
        mirror_once(config.project.serving, mirror)
    assert not list(mirror.glob("[0-9]*"))
    if name == GRAPH_FILE:
        with pytest.raises(ModelError, match="is missing, and the version before was rolled back"):
            load(config.project.serving)
    else:
        assert load(config.project.serving).version == version

    version = restore(registry).version
    assert mirror_once(config.project.serving, mirror) == version
    assert load(config.project.serving).version == version


def test_a_rollback_that_is_withdrawn_by_hand_gives_way(config):
    registry = open_registry(config.project)
    shutil.rmtree(registry.serving[roll_back(registry, 1).version])
    assert load(config.project.serving).version == 2


def test_one_changed_byte_is_not_served(config):
    registry = open_registry(config.project)
    graph = registry.folder(1) / "model" / "saved_model.pb"
    whole = graph.read_bytes()
    graph.write_bytes(whole.replace(b"serving_default", b"serving_defaulT"))
    try:
        roll_back(registry, 1)
    except ModelError:  # Without a digest, nothing tells which copy is right.
        assert not registry.state().serving.digests
    else:
        assert (registry.serving[3] / "saved_model.pb").read_bytes() == whole


@pytest.mark.parametrize("fault", ["gone", "emptied", "damaged", "no graph", "warm-up"])
def test_the_last_push_is_served_again_and_is_the_baseline(config, fault):
    registry = open_registry(config.project)
    whole = (registry.serving[2] / "saved_model.pb").read_bytes()
    if fault == "damaged":
        truncate(registry.serving[2] / "saved_model.pb")
    elif fault == "no graph":
        (registry.serving[2] / "saved_model.pb").unlink()
    elif fault == "warm-up":
        (registry.serving[2] / WARM_UP_FILE).write_bytes(b"cut")
    else:
        for folder in (
            [registry.serving.path] if fault == "gone" else registry.serving.path.iterdir()
        ):
            shutil.rmtree(folder)
    baseline = baseline_of(config)
    assert (registry.serving[3] / "saved_model.pb").read_bytes() == whole
    assert (baseline.start.damage, baseline.start.state.version) == (None, 3)
    assert "served again" in baseline.start.notes[0]
    assert "serving" in baseline.models
    assert baseline.serving("statistics")


@pytest.mark.parametrize(
    "name",
    ["record.json", "model/assets.extra/card.json", "statistics/Split-train/FeatureStats.pb"],
)
@pytest.mark.parametrize("is_serving", [True, False])
def test_damage_that_weakens_a_gate_is_named(config, name, is_serving):
    registry = open_registry(config.project)
    truncate(registry.folder(3) / name)
    if not is_serving:
        shutil.rmtree(registry.serving.path)
    elif name.startswith("model"):
        truncate(registry.serving[2] / name.removeprefix("model/"))
    start = baseline_of(config).start
    assert "damaged" in start.damage
    assert start.nothing_new is None
    # Without the record, the model before it may be one that was withdrawn.
    assert is_serving or registry.serving.versions() == ([3] if "statistics" in name else [])


def test_damage_that_weakens_no_gate_is_a_note(config):
    registry = open_registry(config.project)
    truncate(registry.folder(3) / "explanations" / "summary.json")
    registry.folder(4).mkdir()
    (registry.folder(4) / "record.json").write_text("[]")
    baseline = baseline_of(config)
    assert (baseline.start.damage, len(baseline.start.notes)) == (None, 2)
    assert baseline.serving("explanations") is None
    assert roll_back(registry, 1).number == 5


def test_pruning_leaves_files_and_versions_that_are_not_ours(config):
    registry = open_registry(config.project)
    theirs = [registry.folder(1) / "model" / "notes.txt", registry.serving[1] / "notes.txt"]
    if not registry.state().serving.digests:
        theirs[0] = registry.folder(1) / "notes.txt"
    for name in ("saved_model.pb", "assets.extra/ensemble.npz"):
        theirs.append(registry.serving[2] / name)
    for path in theirs:
        path.write_bytes(b"\x08\x01")
    for content in "ab":
        push(registry, content, keep=2)
    assert all(path.exists() for path in theirs)
    assert [path.name for path in registry.serving[1].iterdir()] == ["notes.txt"]
    assert not (registry.folder(1) / "statistics").exists()


def test_a_registry_in_a_users_folder_removes_nothing_of_theirs(tmp_path):
    names = ["runs/2025/results.csv", "runs/2026", "runs/2027/record.json", "runs/2028/model/a"]
    names += ["lock", "serving/.staging/a", "serving/7/notes.txt"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("theirs")
    registry = Registry(str(tmp_path), str(tmp_path / "serving"))
    for content in "abc":
        push(registry, content, keep=2)
    assert [(tmp_path / name).read_text() for name in names] == ["theirs"] * len(names)


def test_a_killed_push_does_not_claim_or_remove_a_version_that_another_made(tmp_path):
    registry = registry_at(tmp_path)
    push(registry, "first")
    push(registry, "second")
    (registry.folder(2) / "record.json").rename(registry.folder(2) / "pending.json")
    (registry.serving[2] / "saved_model.pb").write_text("theirs")
    with registry.changing():
        assert [record.version for record in registry.newest_first()] == [1]
    assert (registry.serving[2] / "variables" / "variables.index").exists()


def test_restoring_ends_neither_a_hold_nor_an_acceptance(tmp_path):
    registry = registry_at(tmp_path)
    push(registry, "first")
    push(registry, "second")
    roll_back(registry, 1)
    for is_held in (True, False):
        shutil.rmtree(registry.serving.path)
        with registry.changing():
            restore(registry)
        assert (served_content(registry), registry.state().is_held) == ("first", is_held)
        accept(registry)


def test_a_lost_graph_does_not_undo_a_rollback(tmp_path):
    registry = registry_at(tmp_path)
    push(registry, "first")
    push(registry, "second")
    roll_back(registry, 1)
    (registry.serving[3] / "saved_model.pb").unlink()
    with registry.changing():
        restore(registry)
    assert (served_content(registry), registry.state().is_held) == ("first", True)


@pytest.mark.parametrize("name", MODEL_FILES)
def test_a_file_lost_in_both_copies_is_named_and_a_rollback_is_the_way_out(config, name):
    registry = open_registry(config.project)
    (registry.serving[2] / name).unlink()
    (registry.folder(3) / "model" / name).unlink()
    start = baseline_of(config).start
    assert name in start.damage
    assert (start.state.version, start.nothing_new) == (2, None)
    assert roll_back(registry, 1).version == registry.state().version == 3


@pytest.mark.parametrize("is_put_back", [False, True])
def test_a_version_that_was_removed_by_hand_stays_away(config, tmp_path, is_put_back):
    registry = open_registry(config.project)
    wanted = (registry.serving[2 if is_put_back else 1] / ENSEMBLE_FILE).read_bytes()
    shutil.move(registry.serving[2], tmp_path / "aside")
    assert baseline_of(config).start.state.version == 1
    if is_put_back:
        shutil.move(tmp_path / "aside", registry.serving[2])
        assert baseline_of(config).start.state.version == 2
    shutil.rmtree(registry.serving.path)
    assert baseline_of(config).start.state.version == 3
    assert (registry.serving[3] / ENSEMBLE_FILE).read_bytes() == wanted


def test_a_restoration_holds_pushes_without_the_rollbacks_record(tmp_path):
    registry = registry_at(tmp_path)
    push(registry, "first")
    push(registry, "second")
    roll_back(registry, 1)
    accept(registry)
    rollback = roll_back(registry, 2)
    shutil.rmtree(registry.serving.path)
    with registry.changing():
        restore(registry)
    truncate(registry.folder(rollback.number) / "record.json")
    assert registry.state().is_held
    accept(registry)
    assert not registry.state().is_held


def test_a_hold_does_not_hide_that_nothing_is_served(config):
    registry = open_registry(config.project)
    truncate(registry.folder(roll_back(registry, 1).number) / "model" / ENSEMBLE_FILE)
    shutil.rmtree(registry.serving.path)
    evaluation = Evaluation.model_validate_json((registry.folder(3) / EVALUATION).read_bytes())
    reason = refusal_of(evaluation, baseline_of(config), registry.state()).reason
    assert "held" in reason
    assert f"{ENSEMBLE_FILE} is damaged" in reason


def test_the_number_of_a_push_whose_record_is_lost_is_not_used_again(config):
    registry = open_registry(config.project)
    shutil.rmtree(registry.serving.path)
    (registry.folder(3) / "record.json").unlink()
    assert roll_back(registry, 1).version == 3


def test_what_a_rollback_could_not_copy_is_named(config):
    registry = open_registry(config.project)
    truncate(lost := registry.folder(1) / EVALUATION)
    assert f"{lost} is damaged" in roll_back(registry, 1).reason


def test_a_pruned_version_with_stray_files_is_not_taken_for_a_damaged_one(tmp_path):
    registry = registry_at(tmp_path)
    push(registry, "first")
    for folder in (registry.serving[1], registry.folder(1) / "model"):
        (folder / ".DS_Store").touch()
    for content in "ab":
        push(registry, content, keep=2)
    with pytest.raises(ModelError, match="keep_versions"):
        roll_back(registry, 1)


def test_the_registrys_copy_is_mended_before_a_run_knows_if_it_goes_on(config):
    registry = open_registry(config.project)
    (lost := registry.folder(3) / "model" / ENSEMBLE_FILE).unlink()
    start_run(config)
    assert lost.read_bytes() == (registry.serving[2] / ENSEMBLE_FILE).read_bytes()


def test_a_record_cannot_name_files_outside_its_entry():
    fields = {"status": "pushed", "reason": "", "digests": {"../../mine": ""}}
    with pytest.raises(ValueError, match="outside the entry"):
        Record.model_validate_json(json.dumps(fields))
