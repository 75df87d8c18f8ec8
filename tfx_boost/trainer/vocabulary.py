"""An estimator's categories, however a later table spells or types them."""

import contextlib
import numbers
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from tfx_boost.config.data import USUAL_MARKERS
from tfx_boost.errors import DataError


def word_of(value: Any) -> str:
    """As a file's reader would have it: 10, 10.0 and " 10" are one word."""
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if _is_number(value) and value % 1 == 0:
        return str(int(value))
    word = unicodedata.normalize("NFC", str(value).strip()).replace("\xa0", " ")
    return word.lower() if word.lower() in ("true", "false") else word


class Vocabulary:
    def __init__(self, column: str, values: Sequence[Any]) -> None:
        self._column, self._values = column, values
        self._codes = {value: code for code, value in enumerate(values)}

    def find(self, value: Any) -> int | None:
        if value in self._codes:
            return self._codes[value]
        code = self._by_word.get(word_of(value))
        # A parser may have made 2102 of "02102", or "10.0" of 10. Two texts stay two.
        if code is None and (code := self._by_number.get(_as_number(value))) is not None:
            return code if _is_number(value) or _is_number(self._values[code]) else None
        return code

    def codes(self, values: Sequence[Any]) -> list[float]:
        """NaN for a new category. A value of another kind than all known ones is an error."""
        codes = list(map(self.find, values))
        for value in (value for value, code in zip(values, codes, strict=True) if code is None):
            if self._is_of_another_kind(value):
                raise DataError(
                    f"Column {self._column!r} held categories such as {self._values[0]!r} in fit, "
                    f"but now holds {value!r}. Give its values as they were then."
                )
        return [np.nan if code is None else code for code in codes]

    def _is_of_another_kind(self, value: Any) -> bool:
        if not self._values or word_of(value) in ("", *USUAL_MARKERS):
            return False
        if _is_number(value):
            return not any(number is not None for number in self._numbers)
        return self._are_numbers and _as_number(value) is None

    @cached_property
    def _by_word(self) -> dict[str, int]:
        return {word_of(value): code for value, code in reversed(self._codes.items())}

    @cached_property
    def _numbers(self) -> list[Decimal | None]:
        return list(map(_as_number, self._values))

    @cached_property
    def _are_numbers(self) -> bool:
        return all(map(_is_number, self._values))

    @cached_property
    def _by_number(self) -> dict[Decimal | None, int]:
        counts = Counter(self._numbers)
        return {n: code for code, n in enumerate(self._numbers) if n is not None and counts[n] == 1}


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool)


def _as_number(value: Any) -> Decimal | None:
    with contextlib.suppress(ArithmeticError):
        if (number := Decimal(word_of(value))).is_finite():
            return number
    return None
