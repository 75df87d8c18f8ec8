"""The commands and their options. Each imports what it needs, so that `--help` is instant."""

import contextlib
import gc
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tfx_boost.cli import kubeflow, monitor
from tfx_boost.cli.options import (
    AsJson,
    ConfigFile,
    ConfigOrFolder,
    ModelDir,
    Overrides,
    Query,
    Reason,
)
from tfx_boost.errors import MOST_NOTES, describe

if TYPE_CHECKING:
    from tfx_boost.registry.outcome import Outcome

app = typer.Typer(
    help="Boosted trees with TFX: from a table to a validated, explained and served model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(kubeflow.app, name="kubeflow")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"tfx-boost {version('tfx-boost')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


@app.command()
def run(
    config_file: Annotated[
        Path | None, typer.Argument(metavar="[CONFIG]", help="The pipeline's YAML file.")
    ] = None,
    data: Annotated[str | None, typer.Option(help="A table to train on, without a config.")] = None,
    label: Annotated[str | None, typer.Option(help="The column to predict.")] = None,
    query: Query = None,
    output: Annotated[str | None, typer.Option(help="The folder for all that runs write.")] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Train, evaluate and push a model.

    It validates the data first, and explains the model in a report.
    Exits with 0 if it pushed, staged or found nothing new, 1 on an error, and 3 if a gate refused.
    """
    if config_file is None and (data is None or label is None):
        raise typer.BadParameter("give a CONFIG, or both --data and --label.")
    from tfx_boost.cli.starter import quick_config, save_quick_config, with_flags
    from tfx_boost.config.loading import load_config
    from tfx_boost.pipeline.display import plain_console, show_outcome
    from tfx_boost.pipeline.local import outcome_without_running
    from tfx_boost.pipeline.session import run_on_display
    from tfx_boost.registry.outcome import Outcome

    try:
        overrides = with_flags(overrides or [], data, query, label=label, output=output)
        if config_file is not None:
            config = load_config(config_file, overrides)
        else:
            config = quick_config(str(data), str(label), overrides)
        with _joining_hosts(config.output) as role:
            if not role.leads:
                sys.exit(role.exit_code)
            saved = save_quick_config(config) if config_file is None else None
            outcome = outcome_without_running(config) or run_on_display(config, owns_process=True)
            assert outcome is not None
            role.exit_code = outcome.exit_code
    except Exception as error:
        if as_json:
            _print_json(Outcome(status="error", reason=describe(error)))
        raise
    if saved and (outcome.exit_code or outcome.staged):
        outcome.notes.insert(0, f"Where a command asks for CONFIG, give {saved}.")
    show_outcome(outcome, plain_console(sys.stderr if as_json else None))
    if as_json:
        _print_json(outcome)
    raise typer.Exit(outcome.exit_code)


@app.command()
def init(
    file: Annotated[str, typer.Argument(help="A file, a folder, a glob or a database.")],
    label: Annotated[str, typer.Option(help="The column to predict.")],
    query: Query = None,
    overrides: Overrides = None,
) -> None:
    """Write a starter config.

    The config has comments. It goes in this folder, with a runner file for the tfx CLI.
    """
    from tfx_boost.cli.starter import with_flags, write_starter

    config, runner, name = write_starter(file, label, with_flags(overrides or [], file, query))
    print(f"Wrote {config} and {runner}. Next:\n\n  tfx-boost run {config}\n")
    print("or, with the tfx CLI:\n")
    print(f'  tfx pipeline create --engine local --pipeline_path "$PWD/{runner}"')
    print(f"  tfx run create --engine local --pipeline_name {name}")


@app.command()
def predict(
    model_dir: ModelDir,
    file: Annotated[str, typer.Argument(help="A file, a folder, a glob or a database.")],
    out: Annotated[str, typer.Option(help="The CSV or Parquet file to write.")],
    query: Query = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add SHAP values.")] = False,
    reasons: Annotated[
        int, typer.Option(min=0, metavar="N", help="Add each row's N strongest columns.")
    ] = 0,
    background: Annotated[
        str | None, typer.Option(metavar="FILE", help="Explain each row against these rows.")
    ] = None,
    keep: Annotated[list[str] | None, typer.Option(help="A column to copy, such as an id.")] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Refuse rows that draw any warning.")
    ] = False,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="data.KEY=VALUE", help="Read this file another way."),
    ] = None,
    beam_arg: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OPTION", help="One of Apache Beam's options, to score on that runner."
        ),
    ] = None,
) -> None:
    """Score a table.

    One row comes out for each row in, in order.
    """
    gc.set_threshold(100_000)  # Collecting during the imports is a tenth of a small file's time.
    from tfx_boost.cli.prediction import predict_file

    summary = predict_file(
        model_dir,
        file,
        out,
        query=query,
        overrides=overrides or [],
        explain=explain,
        reasons=reasons,
        background=background,
        keep=keep or [],
        strict=strict,
        beam_args=beam_arg or [],
    )
    notes = [*summary.notes, *summary.warnings]
    for sentence in notes[:MOST_NOTES]:
        print(f"Note: {sentence}", file=sys.stderr)
    if len(notes) > MOST_NOTES:
        print(f"There are {len(notes) - MOST_NOTES:,} more notes like these.", file=sys.stderr)
    by = "" if summary.model_version is None else f" with version {summary.model_version}"
    print(f"Wrote {summary.rows:,} rows to {out}{by}.")


app.command()(monitor.monitor)


@app.command()
def export(
    model_dir: ModelDir, out: Annotated[str, typer.Option(help="The .onnx file to write.")]
) -> None:
    """Write a model as an ONNX file.

    The file takes raw columns, and is checked in ONNX Runtime.
    """
    from tfx_boost.cli.export import export_file

    export_file(model_dir, out)


@app.command()
def history(config: ConfigOrFolder, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """List runs and decisions.

    It shows refused and failed runs too, and who promoted, rolled back or accepted.
    """
    from tfx_boost.cli.history import show_history
    from tfx_boost.registry.output_folder import load_project

    show_history(load_project(config, overrides or []), as_json)


@app.command()
def promote(
    config: ConfigOrFolder,
    entry: Annotated[int, typer.Argument(help="A staged entry that `history` lists.")],
    reason: Reason = None,
    overrides: Overrides = None,
) -> None:
    """Serve a staged model.

    It refuses if the serving version has changed since the two were compared.
    """
    from tfx_boost.cli.decisions import Decision

    Decision(config, overrides, reason).promote(entry)


@app.command()
def rollback(
    config: ConfigOrFolder,
    version: Annotated[int, typer.Argument(help="A version that `history` lists.")],
    reason: Reason = None,
    overrides: Overrides = None,
) -> None:
    """Serve an older version again.

    Further pushes are held until `accept`.
    """
    from tfx_boost.cli.decisions import Decision

    Decision(config, overrides, reason).roll_back(version)


@app.command()
def accept(config: ConfigOrFolder, reason: Reason = None, overrides: Overrides = None) -> None:
    """Waive what stopped the last run.

    It is taken as deliberate, so that the next run may push.
    """
    from tfx_boost.cli.decisions import Decision

    Decision(config, overrides, reason).accept()


@app.command()
def schedule(
    config_file: ConfigFile,
    overrides: Overrides = None,
    now: Annotated[bool, typer.Option("--now", help="Also run once at the start.")] = False,
) -> None:
    """Run on the config's schedules.

    It keeps the times of `schedule` and `monitor.schedule`, until interrupted.
    """
    from tfx_boost.pipeline.schedule import run_on_schedule

    run_on_schedule(config_file, overrides or [], now)


def _print_json(outcome: "Outcome") -> None:
    print(json.dumps(outcome.model_dump(mode="json", exclude={"notes"})))


def _joining_hosts(output: str) -> contextlib.AbstractContextManager[Any]:
    """Only a cluster's hosts wait for the engine to be imported before they look at the data."""
    if "TF_CONFIG" not in os.environ:
        return contextlib.nullcontext(SimpleNamespace(leads=True))
    from tfx_boost.trainer.distributed.joining import joining_hosts

    return joining_hosts(output)
