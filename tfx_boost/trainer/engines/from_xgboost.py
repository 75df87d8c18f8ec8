"""An XGBoost model as an Ensemble."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfx_boost.errors import ModelError
from tfx_boost.model.batch import Feature
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.task import Task
from tfx_boost.trainer.engines.conversion import RawTree, assemble, float32_boundary

if TYPE_CHECKING:
    import xgboost


def from_xgboost(booster: "xgboost.Booster", features: Sequence[Feature], task: Task) -> Ensemble:
    """Convert `booster`, which was trained for `task`. Covers are XGBoost's: sums of Hessians."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    kind, model = learner["gradient_booster"]["name"], learner["gradient_booster"].get("model")
    if kind != "gbtree" or "weight_drop" in model:
        raise ModelError(f"XGBoost's booster {kind!r} cannot be converted, nor can dropout.")
    trees = list(map(_convert_tree, model["trees"], model["tree_info"]))
    score = json.loads(learner["learner_model_param"]["base_score"])
    return assemble(trees, features, task, task.link, margin_of_base_score(score, task))


def margin_of_base_score(score: ArrayLike, task: Task) -> NDArray[np.float64]:
    """XGBoost stores its intercept as a prediction, except under softmax."""
    score = np.asarray(score, np.float32).astype(np.float64)
    if task.link == "logit":
        score = np.log(score / (1 - score))
    elif task.link == "log":
        score = np.log(score)
    return np.broadcast_to(score, task.n_outputs).copy()


def _convert_tree(tree: dict[str, Any], output: int) -> RawTree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    conditions = np.array(tree["split_conditions"], np.float32)
    value = conditions[:, None].copy()
    if (width := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        if "leaf_weights" not in tree:
            raise ModelError("XGBoost's vector leaves can be converted from its version 3.2 on.")
        # At a vector leaf, `right` is a row of the weights.
        weights = np.array(tree["leaf_weights"], np.float32).reshape(-1, width)
        value = weights[np.where(left < 0, right, 0)]

    # XGBoost's sets go right, so a categorical split swaps its sides.
    swapped = np.array(tree["split_type"], bool) & (left >= 0)
    spans = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
    sets = [np.sort(tree["categories"][start : start + size]) for start, size in spans]
    return RawTree(
        left=np.where(swapped, right, left),
        right=np.where(swapped, left, right),
        feature=np.array(tree["split_indices"]),
        threshold=float32_boundary(conditions, inclusive=False),
        missing_left=np.array(tree["default_left"], bool) ^ swapped,
        cover=np.array(tree["sum_hessian"], np.float32),
        gain=np.array(tree["loss_changes"], np.float32),
        value=value,
        output=output,
        sets=dict(zip(tree["categories_nodes"], sets, strict=True)),
    )
