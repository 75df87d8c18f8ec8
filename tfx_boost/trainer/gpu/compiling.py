"""How functions are compiled for a GPU, or else run by Numba's CUDA simulator."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numba import cuda

from tfx_boost.runtime.jit import fingerprint

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
WARP, THREADS = (2, 4) if SIMULATED else (32, 256)
"""Those of a warp, and of most blocks. On the simulator each is a thread of Python's."""
_ENGINE_FOLDERS = [path.parent for path in Path(__file__).parents[1].rglob("__init__.py")]

# NumPy 2.5 removed this alias, without which numba-cuda 0.30 cannot load its compiler.
vars(np).setdefault("row_stack", np.vstack)


@dataclass(frozen=True)
class Kernel:
    function: Any
    threads: int
    """In a block."""
    shared_bytes: int
    """The size of `cuda.shared.array(0, ...)`."""


def gpu_kernel(
    threads: int = THREADS, blocks: int = 4, shared_bytes: int = 0
) -> Callable[..., Kernel]:
    """`blocks` of `threads` must fit in a multiprocessor together, which limits their registers."""
    shared_bytes = max(shared_bytes, 8 * threads // WARP)  # A number from each warp.

    def declare(function: Callable[..., None]) -> Kernel:
        if SIMULATED:
            return Kernel(device_function(function), threads, shared_bytes + 8 * threads)
        function.__qualname__ += fingerprint(*_ENGINE_FOLDERS)
        compiled = cuda.jit(function, cache=True, lto=False, launch_bounds=(threads, blocks))
        return Kernel(compiled, threads, shared_bytes)

    return declare


def device_function(function: Callable[..., Any]) -> Any:
    # Only once inlined does it know which arrays are in shared memory.
    return cuda.jit(function, device=True, **({} if SIMULATED else {"forceinline": True}))
