"""The graph reads text and dates as Python's `unicodedata` and the file reader do."""

import sys
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfx_boost.contract import dates
from tfx_boost.contract.day_formats import DAY_FIRST, MONTH_FIRST, declared_formats
from tfx_boost.export.request_dates import to_iso
from tfx_boost.export.request_text import clean_text

CELLS = [tf.TensorSpec([None, 1], tf.string)]
_clean = tf.function(clean_text, input_signature=CELLS, autograph=False)


def through(function, texts):
    return [cell.decode() for cell in function(tf.constant([[t] for t in texts])).numpy()[:, 0]]


def as_the_reader_has_them(texts):
    trimmed = pc.utf8_trim_whitespace(pa.array(texts)).to_pylist()
    return [unicodedata.normalize("NFC", text) for text in trimmed]


def test_every_character_alone_and_decomposed():
    characters = [chr(code) for code in range(1, sys.maxunicode) if not 0xD800 <= code < 0xE000]
    characters = [c for c in characters if unicodedata.category(c) not in ("Cn", "Co")]
    texts = characters + [unicodedata.normalize("NFD", c) for c in characters]
    assert through(_clean, texts) == as_the_reader_has_them(texts)


# Marks of several classes, Hangul's parts, singletons, exclusions, and bases that take many marks.
TRICKY = (
    "aeoA \t\xa0\0\u0301\u0302\u0308\u031b\u0323\u0327\u0345\u0313\u0300\u0344\u03b1\u1f02\u1ec7"
)
TRICKY += (
    "\u1100\u1161\u11a8\uac00\u212b\u0958\u0915\u093c\u0651\u064e\u0627\u0653\u0bc6\u0bbe\u2000"
)


@settings(max_examples=400)
@given(st.lists(st.text(TRICKY, max_size=7), min_size=1, max_size=4))
def test_any_run_of_marks(texts):
    assert through(_clean, texts) == as_the_reader_has_them(texts)


def test_bytes_that_are_not_text_keep_no_other_cell_from_being_cleaned():
    assert _clean(tf.constant([[b"\xff"], [b" a"]])).numpy().tolist() == [[b"\xff"], [b"a"]]


CLOCKS = [
    "",
    " %H:%M",
    "T%H:%M:%S",
    " %I:%M %p",
    ", %H:%M:%S.%f",
    "T%H:%MZ",
    " %H:%M -05:30",
    "T00:00",
]


def dates_and_near_misses(formats):
    rng, texts = np.random.default_rng(0), ["2023-02-29", "2024-02-29", "31.04.2024", "x", ""]
    texts += [f"{year:04}-01-01" for year in (0, 1, 10, 100, 1000, 9999)] + ["01/01/0000"]
    for seconds in rng.integers(-2 * 10**9, 5 * 10**9, 4000):
        moment = np.datetime64(int(seconds), "s").item()
        text = moment.strftime(rng.choice(formats) + rng.choice(CLOCKS))
        if rng.random() < 0.3:
            at = rng.integers(len(text))
            text = text[:at] + rng.choice(["", "0", "3", "9", " ", "-"]) + text[at + 1 :]
        texts.append(text.upper() if rng.random() < 0.2 else text)
    return texts


@pytest.mark.parametrize(
    "formats",
    [DAY_FIRST, MONTH_FIRST, *map(declared_formats, ["%Y%m%d", "%B (%y)"])],
    ids=["day first", "month first", "digits", "months"],
)
def test_dates_and_near_misses_are_read_as_in_a_file(formats):
    texts = dates_and_near_misses(formats)
    expected = dates.to_iso(dates.parse_dates(pa.array(texts), formats)).fill_null("").to_pylist()
    found = through(lambda cells: to_iso(cells, formats, False), texts)
    assert [row for row in zip(texts, found, expected, strict=True) if row[1] != row[2]] == []
    assert 0.6 < np.mean(list(map(bool, found))) < 0.95

    is_canonical = tf.strings.regex_full_match(texts + found, dates.CANONICAL).numpy()
    for text, iso, skips in zip(texts + found, found + found, is_canonical, strict=True):
        assert skips == (text == iso and "-02-29" not in text), text
