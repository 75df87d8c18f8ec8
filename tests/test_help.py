"""The list of commands."""

from typer.testing import CliRunner

from tfx_boost.cli.commands import app


def test_help_lists_run_first_and_cuts_no_summary_off():
    for arguments in (["kubeflow", "--help"], ["--help"]):
        result = CliRunner().invoke(app, arguments, terminal_width=78)
        commands = result.output.partition("Commands:")[2]
        assert "..." not in commands
    assert commands.split()[0] == "run"
