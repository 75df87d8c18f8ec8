"""Which features the trees lean on."""

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.ensemble import LEAF, Ensemble


def gain_importance(ensemble: Ensemble) -> NDArray[np.float64]:
    """Each feature's share of the total split gain, or zeros if there is none.

    A split that raised the loss, which growth without pruning allows, counts as no gain.
    """
    inner = ensemble.feature != LEAF
    gains = np.zeros(len(ensemble.features))
    np.add.at(gains, ensemble.feature[inner], ensemble.gain[inner].clip(min=0))
    return gains / (gains.sum() or 1.0)
