"""The learning curve, and the early stopping that every engine reads from it."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from tfx_boost.errors import DataError

_NEGLIGIBLE = 5e-5


class Curve(BaseModel):
    """The mean loss after each round. Entry 0 is after the first round."""

    loss: str
    """What is measured, such as `log_loss`. Lower is better."""
    train: list[float]
    """On a sample of the rows that the trees were fitted to."""
    validation: list[float] = []
    """On the rows that early stopping held out. Empty if there were none."""
    best_round: int
    """The round at which the model was cut: the best if there was early stopping, else the last."""
    refitted_rounds: int | None = None
    """If the curve is that of a search for settings, the rounds then trained on all rows."""

    def has_stalled(self, patience: int, start: float | None = None) -> bool:
        """Given the loss at the `start`, a negligible fall does not renew the patience."""
        if len(self.validation) <= patience:
            return False
        earlier, recent = min(self.validation[:-patience]), min(self.validation[-patience:])
        if start is None:
            return not recent < earlier
        # Separable classes let the loss fall by a steady share for ever, to no purpose.
        scale = start if self.loss == "log_loss" else max(abs(earlier), _NEGLIGIBLE * abs(start))
        return not recent < earlier - _NEGLIGIBLE * scale


def rounds_to_keep(losses: Sequence[float]) -> int:
    """Up to the first round with the least held-out loss."""
    if np.isnan(losses).all():
        raise DataError("The loss on the held-out rows is not finite. Rescale the labels.")
    return int(np.nanargmin(losses)) + 1
