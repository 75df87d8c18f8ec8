"""The learning curve."""

from pydantic import BaseModel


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
