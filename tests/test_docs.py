"""The manual, followed literally: `sh` and `python` blocks run, and `yaml` blocks are configs."""

import re
import shutil

import pytest
import yaml

from tests.support.commands import command
from tests.support.tables import REPOSITORY
from tfx_boost.config.loading import load_config
from tfx_boost.config.reference import reference_page

pytestmark = pytest.mark.xdist_group("docs")
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder in which the tutorial was followed, and what it printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    shutil.copytree(REPOSITORY / "data", folder / "data")
    script = "".join(blocks(REPOSITORY / "docs" / "tutorial.md", "sh"))
    ran = command("bash", "-ec", script, cwd=folder)
    assert ran.returncode == 0, ran.stderr
    return folder, ran.stdout


def test_the_tutorial_goes_as_it_says(tutorial):
    story = [
        "Pushed.",
        "shap_base",
        "No new data.",
        "exit code 3",
        "Accepted",
        "Pushed.",
        "3 (serving)",
    ]
    assert re.search(".*".join(map(re.escape, story)), tutorial[1], re.S), tutorial[1]


@pytest.mark.parametrize("page", pages_with("python"))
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
        settings["data"] = {"path": "rows.csv"} | settings.get("data", {})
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
