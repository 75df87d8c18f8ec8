"""What the `explain` signature adds to the outputs: SHAP values, credited to the inputs."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfx_boost.export.outputs import Outputs, decide, outputs_of
from tfx_boost.export.shap_graph import ShapGraph, sparse_product
from tfx_boost.export.tree_graph import Trees
from tfx_boost.model.routing import route
from tfx_boost.model.shap_plan import plan_shap
from tfx_boost.serving.card import ModelCard

Explaining = Callable[[tf.Tensor, tf.Tensor | None, Callable[[], Outputs]], Outputs]
"""A function of the features, the offset, and a function that scores the same rows."""


def explanation_graph(trees: Trees, card: ModelCard) -> Explaining:
    """The outputs of `predict`, with the SHAP values.

    It follows the rules of `serving/attribution.py`. A model beyond the limits of
    `shap_tables.py` raises TooLargeError.
    """
    ensemble = trees.ensemble
    n_inputs, columns = len(card.inputs), route(ensemble).columns
    shap_of = ShapGraph(trees) if len(columns) else None
    pairs, shares = _credits(card, columns)

    def explanation(
        features: tf.Tensor, offset: tf.Tensor | None, score: Callable[[], Outputs]
    ) -> Outputs:
        n_rows = tf.shape(features)[1]
        outputs = score() if ensemble.n_outputs > 1 else {}
        if ensemble.n_outputs > 2:
            output = decide(outputs["probabilities"], card)
        else:
            output = tf.fill([n_rows], ensemble.n_outputs - 1)
        base = tf.gather(plan_shap(ensemble).base, output)
        if shap_of:
            by_slot = tf.transpose(shap_of(features, output))
            credited = sparse_product(pairs, shares, n_inputs + 1, by_slot)
            shap, base = tf.transpose(credited[:-1]), base + credited[-1]
        else:
            shap = tf.zeros([n_rows, n_inputs], tf.float64)
        if offset is not None:
            shap += offset * np.array([name == card.exposure for name in card.inputs], float)
        shap, base = tf.ensure_shape(shap, [None, n_inputs]), tf.ensure_shape(base, [None])
        if not outputs:  # The values add up to the only margin, which saves a walk of the trees.
            outputs = outputs_of(tf.expand_dims(base + tf.reduce_sum(shap, 1), 1), ensemble, card)
        return outputs | {"shap": shap, "shap_base": base}

    return explanation


def _credits(card: ModelCard, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of an input and a slot, and the share of the slot's credit that the input gets.

    A feature that is made from no input is credited to one more, which joins the base.
    """
    position = {name: index for index, name in enumerate(card.inputs)}
    inputs = [[position[name] for name in card.sources[it]] or [len(position)] for it in features]
    pairs = [(index, slot) for slot, indices in enumerate(inputs) for index in indices]
    return np.array(pairs, np.int32), np.array([1 / len(inputs[slot]) for _, slot in pairs])
