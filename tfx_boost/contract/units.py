"""Numbers with a currency or another unit, such as -$5,733.02, (5 733,02 €) or 12.5kg."""

import re
import unicodedata
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.contract.numbers import MINUS, SPACERS

_SAMPLE = 200
_SIGNS = rf"[\s()+{MINUS}]*"
_WORD = rf"[^\d\s()+{MINUS}]{{0,9}}"
_AMOUNT = re.compile(
    rf"{_SIGNS}(?P<before>{_WORD})(?P<gap>{_SIGNS})(?P<number>\d(?:[\d.,{SPACERS}]*\d)?)"
    rf"(?P<space>{_SIGNS})(?P<after>{_WORD}){_SIGNS}"
)
_MONEY = re.compile(r".*\d[.,]\d\d")


def is_currency(unit: str) -> bool:
    return any(unicodedata.category(character) == "Sc" for character in unit)


def shared_unit(texts: pa.Array) -> str | None:
    """The commonest unit, if most of the first texts are numbers and have one.

    Amounts may differ in their currency or lack it, as they are amounts all the same.
    """
    units = Counter(map(_unit_of, texts[:_SAMPLE].to_pylist()))
    found = [unit for unit, _ in units.most_common() if unit]
    if not found:
        return None
    alike = [unit for unit in found if is_currency(unit)] if is_currency(found[0]) else found[:1]
    n_alike = sum(units[unit] for unit in alike)
    if n_alike > 5 and is_currency(found[0]):
        n_alike += units[""]  # Amounts without their sign.
    return found[0] if n_alike > 0.8 * units.total() else None


def without_unit(texts: pa.Array, unit: str) -> pa.Array:
    bare = pc.utf8_trim_whitespace(pc.replace_substring(texts, unit, ""))
    bare = pc.replace_substring_regex(bare, rf"([(+{MINUS}])\pZ+|\pZ+([)-])", r"\1\2")
    # An accountant's zero is `$ -`.
    is_zero = pc.and_(pc.equal(bare, "-"), pc.match_substring(texts, unit))
    return pc.if_else(is_zero, "0", bare)


def _unit_of(text: str) -> str | None:
    """Empty for a bare number, and None for other text, such as `Store 12` or `12A`."""
    if not (match := _AMOUNT.fullmatch(text)):
        return None
    before, after = match["before"], match["after"]
    if is_currency(before) or is_currency(after):
        return before if is_currency(before) else after
    is_money = bool(_MONEY.fullmatch(match["number"]))
    if before:
        is_code = before.isupper() and len(before) == 3
        is_apart = " " in match["gap"] or "\u00a0" in match["gap"]
        return (
            before
            if not after and is_apart and (is_code or (is_money and len(before) < 5))
            else None
        )
    is_apart = bool(match["space"].strip(f"()+{MINUS}"))
    is_word = re.fullmatch(r"(?:[^\W\d_]|[°/%])*\.?", after)
    has_fraction = re.search("[.,]", match["number"])
    return after if is_word and (after in ("", "%") or is_apart or has_fraction) else None
