"""The `tfx-boost` command.

Start at `commands.py`. Each command imports what it needs, so help and config errors are instant.
"""

import atexit
import os
import sys

from tfx_boost.errors import TfxBoostError
from tfx_boost.runtime.terminal import filter_standard_streams
from tfx_boost.storage.errors import explaining_store_errors


def main() -> None:
    exit_code = 1

    # Registered first, so it runs after every other handler. It skips only the freeing of modules,
    # which takes TensorFlow a second.
    @atexit.register
    def exit_at_once() -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(exit_code)

    # As on standard error: a name that the terminal cannot show must not fail a finished command.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    filter_standard_streams()

    from tfx_boost.cli.commands import app

    try:
        with explaining_store_errors():
            app(prog_name="tfx-boost")
    except SystemExit as request:
        exit_code = int(request.code or 0)
        raise
    except (TfxBoostError, OSError) as error:
        sys.exit(f"Error: {error}")
