"""What makes an Ensemble valid. The kernels index its arrays unchecked, and rely on this."""

from typing import get_args

import numpy as np

from tfx_boost.config.trainer import Objective
from tfx_boost.errors import ModelError
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.task import Link

_PER_NODE = ("feature", "threshold", "missing_left", "left", "right", "cover", "gain")


def check_ensemble(ensemble: Ensemble) -> None:
    """Raise `ModelError`, naming the first rule of the format that `ensemble` breaks."""
    _require(ensemble.link in get_args(Link), f"the link {ensemble.link!r} is unknown")
    objective = ensemble.task.objective
    _require(objective in get_args(Objective), f"the objective {objective!r} is unknown")
    _check_shapes(ensemble)
    _check_trees(ensemble)
    _check_splits(ensemble)
    for name in ("base_margin", "value", "cover"):
        _require(np.isfinite(getattr(ensemble, name)).all(), f"`{name}` is not all finite")
    _require((ensemble.cover >= 0).all(), "a cover is negative")


def _require(holds: bool | np.bool_, otherwise: str) -> None:
    if not holds:
        raise ModelError(f"The ensemble is not valid: {otherwise}.")


def _check_shapes(ensemble: Ensemble) -> None:
    n_nodes, n_trees = ensemble.feature.size, ensemble.tree_output.size
    task = ensemble.task
    # A forest's margins are its probabilities, so even two classes have an output each.
    is_forest = task.is_classifier and ensemble.link == "identity"
    n_outputs = task.n_classes if is_forest else task.n_outputs
    is_vector = ensemble.value.shape[1:] == (n_outputs,)
    shapes = dict.fromkeys(_PER_NODE, (n_nodes,)) | {
        "base_margin": (n_outputs,),
        "tree_start": (n_trees + 1,),
        "tree_output": (n_trees,),
        "value": (n_nodes, n_outputs if is_vector else 1),
        "category_start": (n_nodes + 1,),
        "categories": (ensemble.categories.size,),
    }
    for name, shape in shapes.items():
        found = getattr(ensemble, name).shape
        _require(found == shape, f"`{name}` has shape {found}, not {shape}")


def _check_trees(ensemble: Ensemble) -> None:
    starts, n_nodes = ensemble.tree_start, len(ensemble.feature)
    _require(
        starts[0] == 0 and starts[-1] == n_nodes and (np.diff(starts) > 0).all(),
        "`tree_start` does not divide the nodes into trees",
    )
    last_output = ensemble.n_outputs - ensemble.value.shape[1]
    _require(
        ((ensemble.tree_output >= 0) & (ensemble.tree_output <= last_output)).all(),
        "a tree adds to an output that does not exist",
    )
    inner = np.flatnonzero(ensemble.feature != LEAF)
    tree_end = np.repeat(starts[1:], np.diff(starts))[inner]
    children = np.stack([ensemble.left[inner], ensemble.right[inner]])
    _require(
        ((children > inner) & (children < tree_end)).all(),
        "a child lies before its parent or in another tree",
    )
    n_parents = np.bincount(children.ravel(), minlength=n_nodes)
    n_parents[starts[:-1]] += 1
    _require((n_parents == 1).all(), "a node has no parent, or several")


def _check_splits(ensemble: Ensemble) -> None:
    feature, starts, codes = ensemble.feature, ensemble.category_start, ensemble.categories
    _require(
        ((feature >= LEAF) & (feature < len(ensemble.features))).all(),
        "a node splits on a feature that does not exist",
    )
    # The last entry is what a leaf's feature, -1, picks.
    n_categories = np.array([column.n_categories for column in ensemble.features] + [0])[feature]
    is_numeric = (feature != LEAF) & (n_categories <= 0)
    _require(not np.isnan(ensemble.threshold[is_numeric]).any(), "a threshold is NaN")
    sizes = np.diff(starts)
    _require(
        starts[0] == 0 and starts[-1] == len(codes) and (sizes >= 0).all(),
        "`category_start` does not divide `categories` into sets",
    )
    first, last = starts[:-1][sizes > 0], starts[1:][sizes > 0] - 1
    ascends = codes[1:] > codes[:-1]
    ascends[last[:-1]] = True
    _require(ascends.all(), "a category set does not ascend")
    _require(
        ((codes[first] >= 0) & (codes[last] < n_categories[sizes > 0])).all(),
        "a category set holds a code that its feature does not have",
    )
