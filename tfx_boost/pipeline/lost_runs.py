"""Speaks for a scheduled run that could not: one that was killed, or that had no config."""

from collections.abc import Sequence
from pathlib import Path

from tfx_boost.config.loading import load_config
from tfx_boost.config.pipeline import Config
from tfx_boost.errors import ConfigError
from tfx_boost.registry.announcements import announce_failure
from tfx_boost.registry.failures import print_note


def tell_if_lost(code: int, config_file: Path, overrides: Sequence[str], known: Config) -> None:
    """`code` is the run's exit code, and `known` the config as it was when the schedule began."""
    if code in (0, 3):
        return
    try:
        known = load_config(config_file, overrides)
    except ConfigError:
        cause = "Its config cannot be loaded."
    else:
        if code >= 0:
            return
        cause = f"It was ended by signal {-code}{', as when memory runs out' * (code == -9)}."
    for note in announce_failure(known.project, cause):
        print_note(note)
