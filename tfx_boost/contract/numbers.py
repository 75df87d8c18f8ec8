"""Numbers as people write them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.contract.arrays import flags, holds, text_bytes, without

EXACT_LIMIT = 2**53
SPACERS = " '\u00a0\u2009\u202f\u2019"
MINUS = "\u2212\u2013-"
_SAMPLE = 1000


def _pattern(point: str, comma: str) -> str:
    """Numbers with this decimal mark, and the other mark or a space between thousands."""
    between = f"[{comma}{SPACERS}]"
    integer = rf"(\d+|[1-9]\d{{0,2}}({between}\d{{3}})+|[1-9]\d?([{comma}]\d\d)+[{comma}]\d{{3}})"
    size = rf"({integer}([{point}]\d*)?|[{point}]\d+)([eE][-+]?\d+)?"
    return rf"^([+{MINUS}]?({size}|(?i:inf|infinity))|\({size}\)|{size}-|{integer}[{point}]--)$"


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
    for spacer in ("," if mark == "." else ".") + SPACERS:
        if not spacer.isascii() or holds(texts, spacer):
            texts = pc.replace_substring(texts, spacer, "")
    texts = pc.replace_substring(texts, ",", ".")
    for minus in MINUS[:-1]:
        texts = pc.replace_substring(texts, minus, "-")
    if holds(texts, "(") or pc.any(pc.ends_with(texts, "-")).as_py():
        texts = pc.replace_substring_regex(texts, r"\.-+$", "")  # 553,- is a whole price.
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
        return without(texts, pc.is_nan(numbers)).cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers


def first_code(texts: pa.Array) -> str | None:
    """The first number that would not survive as one: `02102`, `038.9`, or one beyond int64."""
    has_point = holds(texts, ".")
    suspects = _starts_padded(texts)
    if not has_point:
        suspects |= _beyond_int64(texts)
    if not suspects.any():
        return None
    codes = texts.filter(pa.array(suspects))
    codes = codes.filter(pc.match_substring_regex(codes, r"^\d+(\.\d*)?$"))
    if not len(codes):
        return None
    if has_point and _are_aligned([*codes[:_SAMPLE].to_pylist(), *texts[:_SAMPLE].to_pylist()]):
        return None
    return str(codes[0].as_py())


def _beyond_int64(texts: pa.Array) -> NDArray[np.bool_]:
    largest, lengths = str(2**63 - 1), pc.binary_length(texts)
    beyond = flags(pc.greater_equal(lengths, len(largest)))
    if beyond.any():
        beyond &= flags(pc.or_(pc.greater(lengths, len(largest)), pc.greater(texts, largest)))
    return beyond


def _starts_padded(texts: pa.Array) -> NDArray[np.bool_]:
    """By their bytes, which is several times as quick as Arrow's functions on text."""
    data = text_bytes(texts)
    if len(data) < 2:
        return np.zeros(len(texts), bool)
    ends = np.frombuffer(texts.buffers()[1], np.int32)[texts.offset :][: len(texts) + 1]
    first, second = (data[n:].take(ends[:-1] - ends[0], mode="clip") for n in (0, 1))
    is_digit = (second >= ord("0")) & (second <= ord("9"))
    return np.asarray((first == ord("0")) & is_digit & (np.diff(ends) > 1))


def _are_aligned(texts: list[str | None]) -> bool:
    """Whether numbers are padded to the layout of the first, as 007.50, 1234.25 and -01.00 are."""
    layouts = [text.partition(".") for text in texts if text]
    width, _, decimals = map(len, layouts[0])
    return all(len(whole) >= width and len(fraction) == decimals for whole, _, fraction in layouts)


def twins(texts: pa.Array, parsed: pa.Array) -> tuple[str, str] | None:
    """Two fractions among the first rows that differ only in a last zero, as 250.1 and 250.10."""
    texts, parsed = texts[:_SAMPLE], parsed[:_SAMPLE]
    if len(distinct := texts.unique()) == len(parsed.unique()):
        return None
    written = set(distinct.drop_null().to_pylist())
    found = sorted(
        it for it in written if re.fullmatch(r"\d+\.\d*[1-9]", it) and f"{it}0" in written
    )
    return (found[0], f"{found[0]}0") if found else None


def has_dotted_months(texts: pa.Array) -> bool:
    """Whether the first texts are like 06.2020, and so are no numbers."""
    head = texts[:_SAMPLE].drop_null()
    if not _starts_padded(head).any():
        return False
    return bool(flags(pc.match_substring_regex(head, r"^[01]\d\.(19|20)\d\d$")).mean() > 0.5)


def has_padded(texts: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, r"^(0\d+|\d+\.\d*0)$")).as_py())
