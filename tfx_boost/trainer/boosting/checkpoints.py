"""Saves training now and then, so that a run that was killed ends with the same model.

Each worker saves its own trees and margins. A file's name holds a digest of the rows, the settings
and the engine's code, so a checkpoint is never taken up by a run that would have gone another way.
"""

import contextlib
import hashlib
import inspect
import io
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfx_boost.config.section import import_function
from tfx_boost.config.trainer import OF_THE_MACHINE
from tfx_boost.runtime import jit
from tfx_boost.trainer.boosting.booster import Booster, GrownTree
from tfx_boost.trainer.curve import Curve
from tfx_boost.trainer.grower.tree import Tree, join_trees
from tfx_boost.trainer.preparation.data import TrainingData
from tfx_boost.trainer.preparation.sparse_bins import SparseBins
from tfx_boost.trainer.resolved_settings import ResolvedSettings

if TYPE_CHECKING:  # The estimators never save, and fsspec is slow to import.
    from upath import UPath

_PER_ROW = ("label", "weight", "offset", "group", "position", "base_margins")
_PER_NODE = ("nodes", "splits", "values", "covers")
_NAME = "checkpoint"
_KEPT = 2
"""A worker may die just after the others have saved. All of them still have the one before."""


@dataclass
class Checkpoints:
    """A folder that outlives the process, on a disk or in a bucket."""

    folder: "Path | UPath"
    seconds: float = 60.0
    """The time between two checkpoints."""

    def clear(self) -> None:
        """Remove all checkpoints, those of abandoned runs too, once a model is complete."""
        self.remove(self.names())

    def remove(self, names: list[str]) -> None:
        from tfx_boost.storage.atomic import remove_files

        remove_files(self.folder, names)

    def names(self) -> list[str]:
        """Partial files are among them, under hidden names."""
        try:
            return [path.name for path in self.folder.iterdir() if f"{_NAME}-" in path.name]
        except (FileNotFoundError, NotADirectoryError):
            return []


class Saver:
    """The checkpoints of one run of rounds."""

    def __init__(
        self,
        checkpoints: Checkpoints,
        data: TrainingData,
        settings: ResolvedSettings,
        boosters: Sequence[Booster],
        curve: Curve,
        best_margins: list[np.ndarray],
    ) -> None:
        self._best_margins = best_margins
        self._checkpoints, self._data, self._settings = checkpoints, data, settings
        self._boosters, self._curve, self._cluster = boosters, curve, data.rows.cluster
        self._prefix = ""
        self._due = time.monotonic() + checkpoints.seconds

    def restore(self) -> bool:
        """Put all that it was given in the last state that all workers have, if any."""
        has_any = bool(self._checkpoints.names())
        saved = np.zeros(_KEPT + 1, np.int64)
        if self._cluster.count(has_any) == self._cluster.size:
            self._prefix = self._digest()
            rounds = self._saved_rounds()[-len(saved) :]
            saved[: len(rounds)] = rounds
        everyones = map(set, self._cluster.gather(saved).tolist())
        common = max(set.intersection(*everyones), default=0)
        if not common:
            return False
        with np.load(io.BytesIO(self._path(common).read_bytes())) as file:
            self._curve.train[:] = file["train"].tolist()
            self._curve.validation[:] = file["validation"].tolist()
            self._best_margins[:] = [file[f"best{it}"] for it in range(len(self._best_margins))]
            for index, booster in enumerate(self._boosters):
                booster.margins.write(file[f"margins{index}"])
                outputs, ends = file[f"outputs{index}"].tolist(), file[f"ends{index}"][:-1]
                parts = (np.split(file[f"{name}{index}"], ends) for name in _PER_NODE)
                trees = [
                    GrownTree(Tree(nodes, splits, values), output, covers)
                    for output, nodes, splits, values, covers in zip(outputs, *parts, strict=True)
                ]
                size = len(trees) // common
                booster.rounds[:] = [trees[at : at + size] for at in range(0, len(trees), size)]
        return True

    def save_if_due(self) -> None:
        if not self._cluster.count(time.monotonic() >= self._due):
            return
        from tfx_boost.storage.atomic import write_whole

        arrays: dict[str, Any] = {"train": self._curve.train, "validation": self._curve.validation}
        arrays |= {f"best{index}": margins for index, margins in enumerate(self._best_margins)}
        for index, booster in enumerate(self._boosters):
            grown = [one for trees in booster.rounds for one in trees]
            own = vars(join_trees([one.tree for one in grown])) | {
                "covers": np.concatenate([one.covers for one in grown]),
                "outputs": [one.output for one in grown],
                "ends": np.cumsum([len(one.covers) for one in grown]),
                "margins": booster.margins.read(),
            }
            arrays |= {f"{name}{index}": array for name, array in own.items()}
        self._prefix = self._prefix or self._digest()
        done = len(self._boosters[0].rounds)
        np.savez(content := io.BytesIO(), **arrays)
        with contextlib.suppress(FileNotFoundError):  # Another run has just cleared the folder.
            write_whole(self._path(done), content.getvalue())
        old = [number for number in self._saved_rounds() if number <= done][:-_KEPT]
        self._checkpoints.remove([self._path(number).name for number in old])
        self._due = time.monotonic() + self._checkpoints.seconds

    def _saved_rounds(self) -> list[int]:
        own = [name for name in self._checkpoints.names() if name.startswith(f"{self._prefix}-")]
        return sorted(int(Path(name).stem.rpartition("-")[2]) for name in own)

    def _path(self, n_rounds: int) -> "Path | UPath":
        return self._checkpoints.folder / f"{self._prefix}-{n_rounds}.npz"

    def _digest(self) -> str:
        """Asked for only when there is something to save or restore, and then by all workers."""
        rows, digest = self._data.rows, hashlib.sha256()
        per_row = [getattr(rows, name) for name in _PER_ROW]
        per_row += rows.bins.entries if isinstance(rows.bins, SparseBins) else [rows.bins]
        bins = [array for column in rows.columns for array in (column.edges, column.category_bins)]
        for array in (*per_row, *rows.codes.values(), *bins):
            digest.update(b"-" if array is None else np.ascontiguousarray(array).data)
        for path in [*sorted(Path(__file__).parents[1].rglob("*.py")), Path(jit.__file__)]:
            digest.update(path.read_bytes())
        if loss := self._settings.loss:
            digest.update(inspect.getsource(sys.modules[import_function(loss).__module__]).encode())
        settings = self._settings.as_settings().model_dump_json(exclude=OF_THE_MACHINE)
        digest.update(f"{settings} {self._data.task} {len(self._boosters)}".encode())
        everyone = self._cluster.gather(np.frombuffer(digest.digest(), np.int64))
        return f"{_NAME}-{hashlib.sha256(everyone.data).hexdigest()[:32]}-{self._cluster.rank}"
