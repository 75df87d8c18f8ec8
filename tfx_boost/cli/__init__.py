"""The `tfx-boost` command."""

import sys

from tfx_boost.cli.commands import app
from tfx_boost.errors import TfxBoostError


def main() -> None:
    try:
        app(prog_name="tfx-boost")
    except (TfxBoostError, OSError) as error:
        sys.exit(f"Error: {error}")
