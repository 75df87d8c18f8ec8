"""Object stores on loopback."""

import pytest

from benchmarks.stores import program_of, running


def store_or_skip(name):
    if program_of(name) is None:
        pytest.skip(f"{name} is not installed: .ci/stores installs it")
    return running(name)
