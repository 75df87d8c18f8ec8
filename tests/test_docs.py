"""The manual, followed literally: `sh` and `python` blocks run, and `yaml` blocks are configs."""

import json
import re
import shutil

import pytest
import tensorflow as tf
import yaml

from tests.support.commands import command
from tests.support.tables import REPOSITORY
from tests.support.warm import warm_starts
from tfx_boost.config.loading import load_config
from tfx_boost.config.reference import reference_page

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
TUTORIAL = REPOSITORY / "docs" / "tutorial.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    pages = [page for page in PAGES if page != TUTORIAL and blocks(page, language)]
    return [pytest.param(page, id=page.name) for page in pages]


def follow(page, folder):
    script = "".join(blocks(page, "sh"))
    with warm_starts():
        ran = command("bash", "-ec", script, cwd=folder, LOCAL_HOME=str(folder / "tfx"))
    assert ran.returncode == 0, ran.stdout[-1000:] + ran.stderr[-2000:]
    return ran.stdout


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder in which the tutorial was followed, and what it printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    for name in ("data", "pipeline"):
        shutil.copytree(REPOSITORY / name, folder / name)
    return folder, follow(TUTORIAL, folder)


def test_the_tutorial_goes_as_it_says(tutorial):
    story = [
        "Pushed.",
        "shap_base",
        "No new data.",
        "exit code 3",
        "Accepted",
        "Pushed.",
        "3 (serving)",
        "Pushed.",
        "serving/4",
    ]
    assert re.search(".*".join(map(re.escape, story)), tutorial[1], re.S), tutorial[1]


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands_run_after_the_tutorial(page, tutorial):
    assert re.search(r"Wrote|saved_model\.pb", follow(page, tutorial[0]))


def test_the_request_for_tf_serving_fits_the_tutorials_model(tutorial):
    page = (REPOSITORY / "docs" / "serving.md").read_text("utf-8")
    request = json.loads(re.search(r"-d '(.*?)'", page, re.S)[1])
    model = tf.saved_model.load(str(tutorial[0] / "runs/census/serving/1"))
    signature = model.signatures[request["signature_name"]]
    (row,) = request["instances"]
    specs = signature.structured_input_signature[1]
    outputs = signature(**{name: tf.constant([row[name]], specs[name].dtype) for name in row})
    assert outputs["prediction"].numpy().tolist() == [b">50K"]


@pytest.mark.parametrize("page", pages_with("python"))
@pytest.mark.usefixtures("warm")
def test_python_examples_run_after_the_tutorial(page, tutorial, monkeypatch):
    monkeypatch.chdir(tutorial[0])
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    assert len(namespace) > 1


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_yaml_examples_are_valid_settings(page, tmp_path):
    for block in blocks(page, "yaml"):
        settings = {"label": "y"} | yaml.safe_load(block)
        data = settings.get("data", {})
        settings["data"] = data if "database" in data else {"path": "rows.csv"} | data
        (tmp_path / "example.yaml").write_text(yaml.safe_dump(settings))
        assert load_config(tmp_path / "example.yaml").model_fields_set >= settings.keys()


def test_every_link_leads_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                slugs = [
                    re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
                ]
                assert anchor in slugs, f"{page.name} links to {path}#{anchor}"


def test_the_config_reference_is_up_to_date():
    assert (REPOSITORY / "docs" / "config.md").read_text("utf-8") == reference_page()
