"""The transform inside an exported model, as a function of a table."""

import functools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray

from tfx_boost.serving.layout import GRAPH_FILE, PLAN_FILE
from tfx_boost.storage.atomic import files_below, write_whole
from tfx_boost.transform.blocks import Blocks, unstack
from tfx_boost.transform.feature_graph import table_transform
from tfx_boost.transform.plan import FeaturePlan


def load_transform(folder: Path) -> Callable[[pa.Table], NDArray[np.float64]]:
    """The steps of a local run load it once."""
    status = (folder / GRAPH_FILE).stat()
    return _load(folder.resolve(), (status.st_ino, status.st_ctime_ns))


@dataclass(frozen=True, repr=False)
class _StoredTransform:
    files: dict[str, bytes]
    function: Callable[[pa.Table], NDArray[np.float64]]

    def __call__(self, table: pa.Table) -> NDArray[np.float64]:
        return self.function(table)

    def __reduce__(self) -> tuple:
        """It goes to a worker as its files, whose folder may be gone or out of reach."""
        return _from_files, (self.files,)


def _from_files(files: dict[str, bytes]) -> Callable[[pa.Table], NDArray[np.float64]]:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            write_whole(Path(folder, name), content)
        return load_transform(Path(folder))


@functools.lru_cache(maxsize=3)
def _load(folder: Path, state: object) -> _StoredTransform:
    inputs = FeaturePlan.model_validate_json((folder / PLAN_FILE).read_bytes()).inputs
    model = tf.saved_model.load(str(folder))

    def of_blocks(blocks: Blocks) -> tf.Tensor:
        if hasattr(model, "transform"):
            return tf.transpose(model.transform.features(blocks))
        if hasattr(model.features, "matrix"):  # Release 0.1.0 stored a function of single columns.
            return model.features.matrix(list(unstack(blocks, inputs).values()))
        # Release 0.2.0 stored one of blocks with the rows first.
        return model.features.of_blocks({kind: tf.transpose(it) for kind, it in blocks.items()})

    files = {name: (folder / name).read_bytes() for name in files_below(folder)}
    return _StoredTransform(files, table_transform(of_blocks, inputs))
