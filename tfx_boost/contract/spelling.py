"""How the training files wrote a column, which settles what a few later rows leave open."""

from typing import Literal

from pydantic import BaseModel


class Spelling(BaseModel, frozen=True):
    """Each field is from the last file that showed it."""

    decimal: Literal[".", ","] | None = None
    separator: str | None = None
    """That of the file which showed the decimal mark."""
    day_first: bool | None = None
    has_serials: bool = False
    """Whether dates came as a spreadsheet's counts of days."""
    has_codes: bool = False
    """Whether texts had zeros that a number would lose, as 02102 and 1.10 do."""
