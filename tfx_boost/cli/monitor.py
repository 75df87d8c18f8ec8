"""`tfx-boost monitor`."""

import gc
import json
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from tfx_boost.cli.options import AsJson, ConfigFile, Overrides, Query
from tfx_boost.errors import describe


def monitor(
    config_file: ConfigFile,
    file: Annotated[
        str | None,
        typer.Argument(help="A file, a folder, a glob or a database. By default, monitor.path."),
    ] = None,
    query: Query = None,
    version: Annotated[
        int | None, typer.Option(metavar="N", help="The version to check, if not the serving one.")
    ] = None,
    against: Annotated[
        int | None, typer.Option(metavar="N", help="A version to compare with on the same rows.")
    ] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Check live rows against a model.

    It looks for broken data, drift and, given labels, decay.
    Exits with 0 if all is well, 1 on an error, and 3 on broken data or a decayed model.
    """
    gc.set_threshold(100_000)  # As in `predict`.
    from tfx_boost.components import monitor_run
    from tfx_boost.config.loading import load_config, overridden
    from tfx_boost.pipeline.display import plain_console
    from tfx_boost.pipeline.monitor_display import show_check
    from tfx_boost.runtime.library_output import redirect_output

    try:
        config = load_config(config_file, overrides or [])
        # The rows are read as the model's training rows were, whatever the config says now.
        data = overridden({}, overrides or [])[0].get("data")
        with tempfile.TemporaryDirectory() as scratch, redirect_output(Path(scratch, "log")):
            record = monitor_run.monitor(
                config, file, query=query, version=version, against=against, data=data
            )
    except Exception as error:
        if as_json:
            print(json.dumps({"status": "error", "reason": describe(error)}))
        raise
    show_check(record, plain_console(sys.stderr if as_json else None))
    if as_json:
        print(json.dumps(record.model_dump(mode="json")))
    raise typer.Exit(record.exit_code)
