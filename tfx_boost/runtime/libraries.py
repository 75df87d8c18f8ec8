"""The versions of the libraries that a model depends on, for its lineage."""

import contextlib
from importlib import metadata

# TensorFlow comes under either name, and the image has the second.
_LIBRARIES = ("tfx-boost", "tfx", "tensorflow", "tensorflow-cpu", "numba")


def library_versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
