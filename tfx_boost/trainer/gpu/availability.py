"""Whether this machine can train on GPUs, and what to do if it cannot."""

import importlib.metadata
import math
import os
import threading

from tfx_boost.errors import DeviceError, DeviceMemoryError, install_hint

_INSTALL = install_hint("cuda")
_OTHERWISE = "Or set device to 'cpu', which gives the same model."
_VISIBLE = "CUDA_VISIBLE_DEVICES"

NUMBA_LOCK = threading.Lock()
"""Numba does not open a GPU, load a kernel or free memory safely on two threads at once."""


def require_gpus(n_workers: int) -> None:
    """Raise unless each of this machine's workers can have a GPU. It takes none of their memory."""
    with NUMBA_LOCK:
        _check(n_workers)


def _check(n_workers: int) -> None:
    try:
        importlib.metadata.version("numba-cuda")
    except importlib.metadata.PackageNotFoundError:
        raise _refusal(f"the extra 'cuda' is not installed. {_INSTALL}") from None
    from numba import cuda

    if cuda.config.ENABLE_CUDASIM:
        return
    from cuda.bindings import driver

    try:
        status = driver.cuInit(0)[0]
    except RuntimeError:
        raise _refusal(
            "there is no NVIDIA driver. Install one, and check that `nvidia-smi` lists the GPU. "
            "A container needs `--gpus all`, and a Kubeflow step `gpus` in `kubeflow.resources`."
        ) from None
    if status == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED:
        raise _refusal(
            "this process was forked from one that had used the GPU, which CUDA does not allow. "
            "Start processes with 'spawn' or joblib's 'loky'."
        )
    if status:
        raise _refusal(
            f"the NVIDIA driver offers no GPU ({status.name}){_limit()}. "
            "Check what `nvidia-smi` lists."
        )
    offered, needed = driver.cuDriverGetVersion()[1] // 1000, driver.CUDA_VERSION // 1000
    if offered < needed:
        raise _refusal(f"the driver is for CUDA {offered}. Install one for CUDA {needed}.")
    if len(cuda.gpus) < n_workers:
        raise _refusal(
            f"{n_workers} workers need a GPU each, and this process sees {len(cuda.gpus)}"
            f"{_limit()}. Use fewer workers."
        )
    major, minor = cuda.gpus[0].compute_capability
    if (major, minor) < (7, 5):
        raise _refusal(f"the GPU's compute capability is {major}.{minor}. Use one of 7.5 or more.")
    if not cuda.is_available():
        raise _refusal(f"NVIDIA's compiler is missing. {_INSTALL}")


def own_gpu(rank: int) -> dict[str, str]:
    """The environment in which a local worker sees its own GPU alone."""
    visible = os.environ.get(_VISIBLE)
    return {_VISIBLE: visible.split(",")[rank].strip() if visible else str(rank)}


def no_room(what: str, needed: int, free: int) -> DeviceMemoryError:
    return DeviceMemoryError(
        f"{what} {math.ceil(needed / 2**20):,} MiB, and {free // 2**20:,} MiB are free. Stop other "
        "programs on it, or in a pipeline share the Trainer's rows among more workers, each with "
        f"a GPU. {_OTHERWISE}"
    )


def _limit() -> str:
    return f", with {_VISIBLE}={os.environ[_VISIBLE]!r}" if _VISIBLE in os.environ else ""


def _refusal(reason: str) -> DeviceError:
    return DeviceError(f"The device is 'cuda', but {reason} {_OTHERWISE}")
