"""Speaks for a scheduled run or check that could not, as it was killed or had no config."""

from collections.abc import Sequence
from pathlib import Path

from tfx_boost.config.loading import load_config
from tfx_boost.config.pipeline import Config
from tfx_boost.errors import ConfigError
from tfx_boost.registry.announcements import announce_failure
from tfx_boost.registry.failures import print_note
from tfx_boost.runtime.exit_codes import exit_hint


def tell_if_lost(
    code: int, config_file: Path, overrides: Sequence[str], known: Config, noun: str = "run"
) -> None:
    """`code` is its exit code, and `known` the config as it was when the schedule began."""
    if code in (0, 3):
        return
    try:
        known = load_config(config_file, overrides)
    except ConfigError:
        cause = "Its config cannot be loaded."
    else:
        if code >= 0:
            return
        cause = f"It was ended by signal {-code}{exit_hint(code)}."
    for note in announce_failure(known.project, cause, noun=noun):
        print_note(note)
