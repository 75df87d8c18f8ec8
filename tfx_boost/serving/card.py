"""What a model needs beside its trees and its transform to score a user's rows."""

from pydantic import BaseModel

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.contract.dates import known_formats
from tfx_boost.contract.spelling import Spelling
from tfx_boost.transform.plan import Label


class ModelCard(BaseModel, frozen=True):
    """Stored with every model, in `assets.extra/card.json`."""

    inputs: dict[str, ColumnType]
    """The columns that scoring reads, in the table's order. The exposure is one of them."""
    sources: list[list[str]]
    """For each feature of the Ensemble, the columns that it is made from."""
    label: str
    label_type: ColumnType
    classes: list[Label] = []
    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    data: DataSettings | None = None
    """How the training files were read."""
    spellings: dict[str, Spelling] = {}
    retired: dict[str, ColumnType] = {}
    """Inputs of earlier versions, which the signature `predict` still takes, and ignores."""
    either_number: list[str] = []
    """Inputs that a tf.Example may hold as integers or as floats, as their type has changed."""
    constant: list[float] = []
    """The margins of the best predictor that ignores the features, before any offset."""
    missing_shares: dict[str, float] = {}
    """By input, the share of training rows in which it was missing."""

    @property
    def signature(self) -> dict[str, ColumnType]:
        """The inputs of the signature `predict`."""
        return self.inputs | self.retired

    def spelling(self, name: str) -> Spelling:
        return self.spellings.get(name, Spelling())

    def date_formats(self, name: str) -> tuple[str, ...]:
        """Those in which a request may write this input's days."""
        given = self.data.date_format if self.data else None
        return known_formats(given, self.spelling(name).day_first)
