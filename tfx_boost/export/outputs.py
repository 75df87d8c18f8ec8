"""What the SavedModel's signatures return for a row's margins."""

import numpy as np
import tensorflow as tf

from tfx_boost.model.ensemble import Ensemble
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
    prediction = tf.gather(classes, tf.argmax(probabilities * card.decision_weights, axis=1))
    return {"margin": margin, "prediction": prediction, "probabilities": probabilities}
