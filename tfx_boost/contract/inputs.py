"""What a model's inputs are. The first run finds it, and the model stores it in its card."""

from typing import Literal

from pydantic import BaseModel

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.contract.centuries import USUAL_FIRST_YEAR
from tfx_boost.contract.day_formats import known_formats

MAX_CLASSES = 1000
"""That a label may have."""


class Spelling(BaseModel, frozen=True):
    """How the training files wrote a column, which settles what a few later rows leave open.

    Each field is from the last file that showed it.
    """

    decimal: Literal[".", ","] | None = None
    separator: str | None = None
    """That of the file which showed the decimal mark."""
    currency: str | None = None
    """The sign that its amounts had, such as `$`."""
    day_first: bool | None = None
    first_year: int | None = None
    """Where the hundred years start that two digits stand for. The first run settles it."""
    has_serials: bool = False
    """Whether dates came as a spreadsheet's counts of days."""
    has_codes: bool = False
    """Whether texts had zeros that a number would lose, as 02102 and 1.10 do."""


class InputContract(BaseModel, frozen=True):
    """Files, frames, requests and later runs are all read through this."""

    inputs: dict[str, ColumnType] = {}
    """The columns whose type is settled, in the table's order."""
    data: DataSettings | None = None
    """How the files are read, with the markers of a missing value."""
    spellings: dict[str, Spelling] = {}
    exposure: str | None = None
    """The one input that may not be missing."""
    retired: dict[str, ColumnType] = {}
    """Inputs of earlier versions, which the signature `predict` still takes, and ignores."""
    either_number: list[str] = []
    """Inputs that a tf.Example may hold as integers or as floats, as their type has changed."""
    explains: bool = False
    """Whether the SavedModel has the signature `explain`. The export sets it."""

    @property
    def settings(self) -> DataSettings:
        return self.data or DataSettings(path=".")

    @property
    def signature(self) -> dict[str, ColumnType]:
        """The inputs of the signature `predict`."""
        return self.inputs | self.retired

    def spelling(self, name: str) -> Spelling:
        return self.spellings.get(name, Spelling())

    def first_year(self, name: str) -> int:
        found = self.spelling(name).first_year
        return self.settings.first_year.get(name) or found or USUAL_FIRST_YEAR

    def date_formats(self, name: str) -> tuple[str, ...]:
        """Those in which a request may write this input's days."""
        return known_formats(self.settings.date_format, self.spelling(name).day_first)
