"""Who acted and at which commit, and an output folder in place of a config."""

import shutil

import pytest

from tests.registry.pushing import push
from tests.support.commands import command
from tests.support.tables import REPOSITORY, write_config
from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError
from tfx_boost.kubeflow.contract import decode_config, encode_config
from tfx_boost.registry.actor import current_actor
from tfx_boost.registry.output_folder import leave_note, load_project
from tfx_boost.registry.registry import open_registry


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    ran = command("git", *identity, *arguments, cwd=folder)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.strip()


@pytest.mark.skipif(not shutil.which("git"), reason="It needs git.")
def test_the_actor_has_the_commit_at_which_the_config_was_read(tmp_path, monkeypatch):
    monkeypatch.setenv("TFX_BOOST_USER", "nightly")
    (folder := tmp_path / "configs").mkdir()
    path = write_config(folder, output="s3://bucket/out", data="s3://bucket/data")

    def found():
        actor = current_actor(load_config(path))
        return actor.user, actor.commit, actor.uncommitted

    git(tmp_path, "init")
    assert found() == ("nightly", None, False)
    git(tmp_path, "commit", "--allow-empty", "-m", "Without the config")
    assert found() == ("nightly", git(tmp_path, "rev-parse", "HEAD"), True)
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "With it")
    commit, compiled = git(tmp_path, "rev-parse", "HEAD"), encode_config(load_config(path))
    assert found() == ("nightly", commit, False)
    path.write_text(f"{path.read_text()}push: manual\n")
    assert found() == ("nightly", commit, True)

    shutil.rmtree(tmp_path / ".git")
    assert current_actor(decode_config(compiled, {"n_trees": 5})).commit == commit


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("elsewhere", [{}, {"serving": "models"}, {"registry": "log"}])
def test_an_output_folder_stands_for_its_config(request, tmp_path, is_remote, elsewhere):
    output = f"{request.getfixturevalue('bucket')}/out/" if is_remote else str(tmp_path / "out")
    settings = {"notify": ["${URL}"], "retraining": {"keep_versions": 3}, **elsewhere}
    leave_note(config := load_config(write_config(tmp_path, output=output, **settings)))
    assert load_project(output) == config.project.model_copy(update={"revision": None})


def test_a_moved_folder_acts_on_its_own_registry(tmp_path):
    leave_note(load_config(write_config(tmp_path, serving="models")))
    project = load_project(str((tmp_path / "out").rename(tmp_path / "moved")))
    assert project.registry == str(tmp_path / "moved" / "registry")
    assert project.serving == str(tmp_path / "models")


def test_a_folder_that_leaves_doubt_is_refused(tmp_path):
    path, output = write_config(tmp_path, serving="models"), str(tmp_path / "out")
    with pytest.raises(ConfigError, match="not the output folder"):
        load_project(str(tmp_path))
    push(open_registry(load_config(path).project), "first")
    with pytest.raises(ConfigError, match="where its versions are served"):
        load_project(output)
    assert load_project(output, [f"serving={tmp_path}/models"]).serving == f"{tmp_path}/models"

    leave_note(load_config(path))
    leave_note(load_config(path, ["name=other", f"registry={tmp_path}/log"]))
    with pytest.raises(ConfigError, match="churn, other"):
        load_project(output)
    assert load_project(output, ["name=other"]).registry == f"{tmp_path}/log"
    for content in ("", "[]", '{"serving": 1}'):
        (tmp_path / "out/.tfx-boost/other.json").write_text(content)
        with pytest.raises(ConfigError, match="damaged"):
            load_project(output)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_releases_folder_stands_for_its_config(tmp_path, release):
    shutil.unpack_archive(REPOSITORY / "tests" / "releases" / f"{release}.tar.xz", tmp_path)
    config = load_config(tmp_path / "churn.yaml")
    project = load_project(config.output)
    assert (project.registry, project.serving) == (config.registry_folder, config.serving_folder)
