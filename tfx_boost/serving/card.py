"""What a model needs beside its trees and its transform to score a user's rows."""

from tfx_boost.config.data import ColumnType
from tfx_boost.contract.inputs import InputContract
from tfx_boost.transform.plan import Label


class ModelCard(InputContract, frozen=True):
    """Stored with every model, in `assets.extra/card.json`. Its inputs are those that it reads."""

    sources: list[list[str]]
    """For each feature of the Ensemble, the columns that it is made from."""
    label: str
    label_type: ColumnType
    classes: list[Label] = []
    weight: str | None = None
    group: str | None = None
    constant: list[float] = []
    """The margins of the best predictor that ignores the features, before any offset."""
    trained_with: str = ""
    """A digest of the settings for its features and its trees."""
    missing_shares: dict[str, float] = {}
    """By input, the share of training rows in which it was missing."""
