"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The pipeline's YAML file.")]
ConfigOrFolder = Annotated[
    str, typer.Argument(metavar="CONFIG", help="The pipeline's YAML file, or its output folder.")
]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the history.")]
ModelDir = Annotated[str, typer.Argument(help="A version, or serving/ for the newest.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change a setting, such as trainer.n_trees=200."
    ),
]
Query = Annotated[str | None, typer.Option(help="The SELECT to run, if the table is a database.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON on standard output.")]
