"""What the SavedModel's signatures return for a row's margins."""

import numpy as np
import tensorflow as tf

from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.ties import TIE
from tfx_boost.serving.card import ModelCard

Outputs = dict[str, tf.Tensor]


def outputs_of(margins: tf.Tensor, ensemble: Ensemble, card: ModelCard) -> Outputs:
    margin = margins[:, 0] if ensemble.n_outputs == 1 else margins
    if not card.classes:
        return {
            "margin": margin,
            "prediction": tf.exp(margin) if ensemble.link == "log" else margin,
        }
    if ensemble.link == "logit":
        probabilities = tf.sigmoid(tf.concat([-margins, margins], axis=1))
    else:  # A forest's margins are its probabilities.
        probabilities = tf.nn.softmax(margins) if ensemble.link == "softmax" else margins
    classes = card.classes if card.label_type == "text" else np.array(card.classes)
    prediction = tf.gather(classes, decide(probabilities, card))
    return {"margin": margin, "prediction": prediction, "probabilities": probabilities}


def decide(probabilities: tf.Tensor, card: ModelCard) -> tf.Tensor:
    """As `ModelCard.decide`."""
    scores, order = probabilities * card.decision_weights, card.positive_last
    capped = tf.minimum(scores, tf.reduce_max(scores, 1, keepdims=True) * (1 - TIE))
    if order == sorted(order):
        return tf.argmax(capped, 1, tf.int32)
    return tf.gather(order, tf.argmax(tf.gather(capped, order, axis=1), 1))
