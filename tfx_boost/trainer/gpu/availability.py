"""Whether this machine can train on GPUs, and what to do if it cannot."""

import importlib.metadata
import os

from tfx_boost.errors import ConfigError

_OLDEST = (7, 5)
_OTHERWISE = "Or set device to 'cpu', which gives the same model."
_VISIBLE = "CUDA_VISIBLE_DEVICES"


def require_gpus(n_workers: int) -> None:
    """Raise unless each of this machine's workers can have a GPU."""
    try:
        importlib.metadata.version("numba-cuda")
    except importlib.metadata.PackageNotFoundError:
        raise _refusal(
            "the extra 'cuda' is not installed. In a clone of tfx-boost: pip install '.[cuda]'."
        ) from None
    from numba import cuda

    if cuda.config.ENABLE_CUDASIM:
        return
    try:
        n_gpus = len(cuda.gpus)
    except cuda.CudaSupportError as error:
        raise _refusal(_without_gpu(str(error))) from None
    if n_gpus < n_workers:
        raise _refusal(
            f"{n_workers} workers need a GPU each, and this process sees {n_gpus}{_limit()}. "
            "Use fewer workers."
        )
    capability = cuda.get_current_device().compute_capability
    if capability < _OLDEST:
        raise _refusal(
            "the GPU has compute capability {}.{}. Use one with {}.{} or more.".format(
                *capability, *_OLDEST
            )
        )


def own_gpu(rank: int) -> dict[str, str]:
    """The environment in which a local worker sees its own GPU alone."""
    visible = os.environ.get(_VISIBLE)
    return {_VISIBLE: visible.split(",")[rank].strip() if visible else str(rank)}


def _without_gpu(cause: str) -> str:
    if "NO_DEVICE" in cause:
        return f"the NVIDIA driver finds no GPU{_limit()}. Check what `nvidia-smi` lists."
    return (
        "the NVIDIA driver cannot be loaded. Install it, and check that `nvidia-smi` lists the "
        "GPU. A container needs `--gpus`, and a Kubeflow step `gpus` in `kubeflow.resources`."
    )


def _limit() -> str:
    return f", with {_VISIBLE}={os.environ[_VISIBLE]!r}" if _VISIBLE in os.environ else ""


def _refusal(reason: str) -> ConfigError:
    return ConfigError(f"The device is 'cuda', but {reason} {_OTHERWISE}")
