"""An estimator's categories, however a later table spells or types them."""

import contextlib
import datetime
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tfx_boost.config.data import USUAL_MARKERS
from tfx_boost.errors import DataError

_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def text_of(value: Any) -> str:
    """As a file's reader would have it: 10, 10.0 and " 10" are one text."""
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    elif not isinstance(value, str) and _is_number(value) and value % 1 == 0:
        return str(int(value))
    text = unicodedata.normalize("NFC", str(value).strip()).replace("\xa0", " ")
    return text.lower() if text.lower() in ("true", "false") else text


class Vocabulary:
    def __init__(self, column: str, values: Sequence[Any]) -> None:
        self._column, self._values = column, values
        self._codes = {value: code for code, value in enumerate(values)}

    def find(self, value: Any) -> int | None:
        value = value.item() if isinstance(value, np.number) else value
        if value in self._codes:
            return self._codes[value]
        code = self._by_text.get(text_of(value))
        # A parser may have made 2102 of "02102", or a time of a text. Two texts stay two.
        if code is None and (code := self._by_meaning.get(_meaning(value))) is not None:
            are_texts = all(isinstance(it, str | bytes) for it in (value, self._values[code]))
            return None if are_texts else code
        return code

    def codes(self, values: Sequence[Any]) -> list[float]:
        """NaN for a new category. A value of another kind than all known ones is an error."""
        known = self._codes
        codes = [known[it] if type(it) is str and it in known else self._code(it) for it in values]
        for value in (value for value, code in zip(values, codes, strict=True) if code is None):
            if self._is_of_another_kind(value):
                raise DataError(
                    f"Column {self._column!r} held categories such as {self._values[0]!r} in fit, "
                    f"but now holds {value!r}. Give its values as they were then."
                )
        return [np.nan if code is None else code for code in codes]

    def _code(self, value: Any) -> float | None:
        return np.nan if pd.isna(value) is True else self.find(value)

    def _is_of_another_kind(self, value: Any) -> bool:
        if not self._values or text_of(value) in ("", *USUAL_MARKERS):
            return False
        if _is_number(value):
            return not any(number is not None for number in self._numbers)
        return self._are_numbers and _as_number(value) is None

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {text_of(value): code for value, code in reversed(self._codes.items())}

    @cached_property
    def _numbers(self) -> list[Decimal | None]:
        return list(map(_as_number, self._values))

    @cached_property
    def _are_numbers(self) -> bool:
        return all(map(_is_number, self._values))

    @cached_property
    def _by_meaning(self) -> dict[Hashable, int]:
        meanings = list(map(_meaning, self._values))
        counts = Counter(meanings)
        return {it: code for code, it in enumerate(meanings) if it is not None and counts[it] == 1}


def _meaning(value: Any) -> Hashable:
    """A number, with a fraction as float32 has it, or a time in UTC, or else None."""
    if (number := _as_number(value)) is not None:
        return number if number == number.to_integral_value() else float(np.float32(number))
    if isinstance(value, datetime.date) or (isinstance(value, str) and _ISO_DAY.match(value)):
        with contextlib.suppress(ValueError):
            return pd.to_datetime(value, utc=True)
    return None


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool)


def _as_number(value: Any) -> Decimal | None:
    with contextlib.suppress(ArithmeticError):
        if (number := Decimal(text_of(value))).is_finite():
            return number
    return None
