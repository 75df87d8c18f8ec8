"""Real S3 servers on loopback."""

import os

import pytest

from benchmarks.stores import FOLDER_VARIABLE, program_of, running


def store_or_skip(name):
    """Whoever says where the stores are, as .ci/run does, gets an error in place of the skip."""
    if program_of(name) is None and FOLDER_VARIABLE not in os.environ:
        pytest.skip(f"{name} is not installed: .ci/stores installs it")
    return running(name)
