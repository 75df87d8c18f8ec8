"""Staging and promotion, with stand-in models."""

import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.registry.pushing import push, registry_at, served_content, stage
from tests.support.commands import command
from tests.support.tables import REPOSITORY
from tfx_boost.cli.decisions import Decision
from tfx_boost.errors import ModelError
from tfx_boost.registry.decisions import accept, roll_back
from tfx_boost.registry.promotion import promote
from tfx_boost.registry.recovery import restore


def waiting(registry):
    return [record.number for record in registry.state().staged]


@pytest.mark.parametrize("place", ["tmp_path", "bucket"])
def test_a_staged_model_is_served_once_promoted_and_only_once(request, place):
    registry = registry_at(request.getfixturevalue(place))
    push(registry, "first")
    older, newer = stage(registry, "older"), stage(registry, "newer")
    assert (served_content(registry), waiting(registry)) == ("first", [newer, older])

    record = promote(registry, older, comment="fine").record
    assert (record.version, record.best, record.comment) == (2, record.number, "fine")
    assert "out of date: entry 3" in record.reason
    assert (served_content(registry), waiting(registry)) == ("older", [])
    assert registry.state().has_seen("older")
    assert not promote(registry, older).is_new
    with pytest.raises(ModelError, match="has changed since entry 3"):
        promote(registry, newer)
    assert registry.serving.versions() == [1, 2]


def test_what_cannot_be_promoted_says_why(tmp_path):
    registry = registry_at(tmp_path)
    push(registry, "first")
    promote(registry, stage(registry, "second"))
    stale = stage(registry, "third")
    roll_back(registry, 1)
    for entry, why in {1: "not staged", 2: "rollback", stale: "held", 99: "no entry 99"}.items():
        with pytest.raises(ModelError, match=why):
            promote(registry, entry)
    assert registry.state().is_held


def test_a_model_that_someone_else_put_in_service_ends_the_wait(tmp_path):
    registry = registry_at(tmp_path)
    push(registry, "first")
    entry = stage(registry, "second")
    (registry.serving[1] / "saved_model.pb").write_text("another")
    with pytest.raises(ModelError, match="has changed"):
        promote(registry, entry)


def test_a_serving_folder_that_is_not_mounted_is_not_made_anew(tmp_path):
    registry = registry_at(tmp_path)
    push(registry, "first")
    entry = stage(registry, "second")
    (tmp_path / "serving").rename(tmp_path / "unmounted")
    with pytest.raises(ModelError, match="where that folder is mounted"):
        Decision(str(tmp_path), [f"serving={tmp_path}/serving"], None).promote(entry)
    assert not (tmp_path / "serving").exists()


def test_a_damaged_model_is_not_promoted(tmp_path):
    registry = registry_at(tmp_path)
    entry = stage(registry, "first")
    (registry.folder(entry) / "model" / "saved_model.pb").write_text("firsT")
    with pytest.raises(ModelError, match="Entry 1 cannot be served"):
        promote(registry, entry)
    assert registry.serving.versions() == []


def test_acceptances_and_the_best_model_last_until_the_promotion(tmp_path):
    registry = registry_at(tmp_path)
    push(registry, "best")
    push(registry, "refused", status="not_blessed", version=None, gates=["interface"])
    accept(registry)
    assert accept(registry, comment="agreed").comment == "agreed"
    entry = stage(registry, "level", best=1)
    assert registry.state().waived_gates == {"interface"}
    with pytest.raises(ModelError, match="passed its gates"):
        accept(registry)
    assert promote(registry, entry).record.best == 1
    assert not registry.state().waived_gates


def test_staged_models_are_kept_apart_from_versions(tmp_path):
    registry = registry_at(tmp_path)
    push(registry, "first")
    push(registry, "second")
    oldest, *kept = (stage(registry, f"staged {n}", keep=2) for n in range(3))
    assert (registry.serving.versions(), waiting(registry)) == ([1, 2], kept[::-1])
    with pytest.raises(ModelError, match="keep_versions"):
        promote(registry, oldest)
    promote(registry, kept[0], keep_versions=2)
    assert registry.serving.versions() == [2, 3]


def test_of_promotions_at_once_one_wins(tmp_path):
    entries = [stage(registry_at(tmp_path), str(n)) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        attempts = [pool.submit(promote, registry_at(tmp_path), entry) for entry in entries]
    assert sum(attempt.exception() is None for attempt in attempts) == 1
    assert registry_at(tmp_path).serving.versions() == [1]


@pytest.mark.parametrize("action", ["promote", "stage"])
def test_after_kill_9_at_any_step_the_same_promotion_serves_one_version(tmp_path, action):
    template = registry_at(tmp_path / "state")
    push(template, "first")
    push(template, "second")
    stage(template, "staged")
    ran = command(
        sys.executable, "-m", "tests.registry.pushing", tmp_path / "state", action, cwd=REPOSITORY
    )
    assert ran.returncode == 0, ran.stderr
    found = set()
    for registry in map(registry_at, tmp_path.glob("state-*")):
        found.add((served_content(registry), *waiting(registry)))
        assert promote(registry, 3).record.version == 3
        assert served_content(registry) == "staged"
    assert found == {("second", 3), ("staged",) if action == "promote" else ("second", 4, 3)}


STEPS = st.sampled_from(["push", "stage", "stage", "promote", "promote", "rollback", "lose"])


@given(st.lists(st.tuples(STEPS, st.integers(0, 9)), max_size=10))
def test_only_a_model_staged_since_the_last_change_is_promoted(steps):
    with tempfile.TemporaryDirectory() as root:
        registry = registry_at(root)
        push(registry, served := "start")
        contents, fresh = {}, []
        for index, (step, pick) in enumerate(steps):
            if step == "push":
                push(registry, served := f"model {index}")
                fresh = []
            elif step == "stage":
                fresh.insert(0, stage(registry, f"model {index}"))
                contents[fresh[0]] = f"model {index}"
            elif step == "lose":
                shutil.rmtree(registry.serving.path)
                with registry.changing():
                    restore(registry)
            elif step == "rollback" and registry.serving.newest() > 1:
                roll_back(registry, 1)
                served, fresh = "start", []
            elif step == "promote" and contents:
                entry = list(contents)[pick % len(contents)]
                if entry in fresh or contents[entry] == served:
                    assert promote(registry, entry).is_new == (entry in fresh)
                    served, fresh = contents[entry], [] if entry in fresh else fresh
                else:
                    with pytest.raises(ModelError):
                        promote(registry, entry)
            assert (served_content(registry), waiting(registry)) == (served, fresh)
