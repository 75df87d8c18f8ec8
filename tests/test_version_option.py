"""`tfx-boost --version`."""

from importlib.metadata import version

from typer.testing import CliRunner

from tfx_boost.cli.commands import app


def test_the_version_is_shown_without_a_command():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.output) == (0, f"tfx-boost {version('tfx-boost')}\n")
