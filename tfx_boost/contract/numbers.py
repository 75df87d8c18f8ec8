"""Numbers as people write them."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.contract.arrays import flags, holds

EXACT_LIMIT = 2**53
_SPACERS = " '\u00a0\u202f\u2019"
_UNIT = re.compile(
    r"([$€£¥₹]|[A-Z]{3} )? ?[-+]?[0-9][0-9.,]*(\s?[%$€£¥₹]|\s(?:[^\W\d_]|[°/]){1,8})?"
)


def _pattern(point: str, comma: str) -> str:
    """Numbers with this decimal mark, and the other mark or a space between thousands."""
    between = f"[{comma}{_SPACERS}]"
    integer = rf"(\d+|[1-9]\d{{0,2}}({between}\d{{3}})+|[1-9]\d?([{comma}]\d\d)+[{comma}]\d{{3}})"
    size = rf"({integer}([{point}]\d*)?|[{point}]\d+)([eE][-+]?\d+)?"
    return rf"^([-+\x{{2212}}]?({size}|(?i:inf|infinity))|\({size}\)|{size}-)$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def are_numbers(texts: pa.Array, marks: str) -> NDArray[np.bool_]:
    """Which texts are numbers with one of these decimal marks."""
    # Arrow compiles a pattern at every call, and these take longer than a short column does.
    if not pc.any(pc.match_substring_regex(texts, r"(?i)^([^a-z]|inf)")).as_py():
        return np.zeros(len(texts), bool)
    return flags(pc.match_substring_regex(texts, "|".join(_PATTERNS[mark] for mark in marks)))


def decimal_mark(table: pa.Table) -> str | None:
    """The decimal mark, if the first rows hold numbers that allow only one."""
    n_rows = np.clip(50_000 // max(table.num_columns, 1), 50, 500)
    head = [column for column in table.slice(0, n_rows).columns if column.type == pa.string()]
    if not head:
        return None
    texts = pc.utf8_trim_whitespace(pa.concat_arrays([c for texts in head for c in texts.chunks]))
    point, comma = are_numbers(texts, "."), are_numbers(texts, ",")
    only_point, only_comma = (point & ~comma).any(), (comma & ~point).any()
    return None if only_point == only_comma else "." if only_point else ","


def plain(texts: pa.Array, mark: str) -> pa.Array:
    """Texts that are numbers with this decimal mark, spelt as a program would."""
    for spacer in ("," if mark == "." else ".") + _SPACERS:
        if not spacer.isascii() or holds(texts, spacer):
            texts = pc.replace_substring(texts, spacer, "")
    texts = pc.replace_substring(pc.replace_substring(texts, ",", "."), "\u2212", "-")
    if holds(texts, "(") or pc.any(pc.ends_with(texts, "-")).as_py():
        texts = pc.replace_substring_regex(texts, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    return pc.utf8_ltrim(texts, "+")


def parse_plain(texts: pa.Array) -> pa.Array | None:
    """The texts as float64, or int64 where that is more exact, or None unless all are plain."""
    try:
        texts[:16].cast(pa.float64())  # Arrow is slow to fail on a long array.
        numbers = texts.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if not (np.abs(numbers.to_numpy(zero_copy_only=False)) >= EXACT_LIMIT).any():
        return numbers
    try:
        return texts.cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers


def first_code(texts: pa.Array) -> str | None:
    """The first run of digits that would not survive as a number: `02102`, or 20 of them."""
    if holds(texts, "."):
        return None
    lengths = pc.binary_length(texts)
    padded = pc.and_(pc.starts_with(texts, "0"), pc.greater(lengths, 1))
    suspects = texts.filter(pc.or_(padded, pc.greater(lengths, 18)))
    codes = suspects.filter(pc.utf8_is_digit(suspects))
    return codes[0].as_py() if len(codes) else None


def has_padded(texts: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, r"^(0\d+|\d+\.\d*0)$")).as_py())


def shared_unit(texts: pa.Array) -> str | None:
    """The unit, such as `$` or `kg`, that most of the first texts carry beside a number."""
    sample = texts[:200].to_pylist()
    matches = filter(None, map(_UNIT.fullmatch, sample))
    units = Counter("".join(match.groups("")).strip() for match in matches)
    return next((unit for unit, count in units.items() if unit and count > 0.8 * len(sample)), None)
