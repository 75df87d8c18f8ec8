import sys

import numpy as np
import pytest

from tfx_boost.trainer.gpu.compiling import SIMULATED


def pytest_runtest_setup(item):
    if SIMULATED and item.get_closest_marker("card"):
        pytest.skip("Needs a card: `make gpu` runs it.")


@pytest.fixture(autouse=SIMULATED)
def quick_turns(monkeypatch):
    """The simulator's threads wait for a turn of Python's scheduler at every barrier."""
    from numba.cuda.simulator.kernelapi import FakeCUDAShared

    allocate, usual = FakeCUDAShared.array, sys.getswitchinterval()

    def allocate_once(self, shape, dtype):
        """With quick turns, two threads could each make their own copy of a shared array."""
        if shape == 0:
            return allocate(self, shape, dtype)
        return self._allocations.setdefault(sys._getframe(1).f_lineno, np.empty(shape, dtype))

    monkeypatch.setattr(FakeCUDAShared, "array", allocate_once)
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)
