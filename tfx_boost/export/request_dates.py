"""Dates as people write them to their one ISO form, as `contract/dates.py` does for files."""

import numpy as np
import tensorflow as tf

from tfx_boost.contract.centuries import USUAL_FIRST_YEAR, full_year
from tfx_boost.contract.dates import DAY, EARLIEST, LATEST, SERIAL, SERIAL_OF_1970, STAMP
from tfx_boost.contract.day_formats import SHORT_MONTHS, day_pattern
from tfx_boost.transform.calendar import days_since_1970, parts_of


def to_iso(
    texts: tf.Tensor,
    formats: tuple[str, ...],
    has_serials: bool,
    first_year: int = USUAL_FIRST_YEAR,
) -> tf.Tensor:
    """An empty string for what is not a date."""
    stamps = tf.where(tf.strings.regex_full_match(texts, STAMP), texts, "?")
    day, hour, minute, second, half, sign, hours, minutes = (
        tf.strings.regex_replace(stamps, STAMP, rf"\{group}") for group in range(1, 9)
    )
    days, is_valid = _days(day, formats, first_year)
    hour, minute, second, hours, minutes = tf.unstack(
        _number(tf.stack([hour, minute, second, hours, minutes]))
    )
    has_half = tf.not_equal(half, "")
    is_valid &= tf.where(has_half, hour <= 12, hour <= 24) & (minute < 60) & (second <= 60)
    after_noon = tf.cast(tf.equal(tf.strings.lower(half), "pm"), tf.int64)
    hour = tf.where(has_half, hour % 12 + 12 * after_noon, hour)
    offset = 3600 * hours + 60 * minutes
    seconds = days * DAY + 3600 * hour + 60 * minute + second
    seconds += tf.where(tf.equal(sign, "-"), offset, -offset)
    if has_serials:
        is_serial = tf.strings.regex_full_match(texts, SERIAL) & ~is_valid
        counts = tf.strings.regex_replace(tf.where(is_serial, texts, "0"), ",", ".")
        moments = tf.math.rint((tf.strings.to_number(counts, tf.float64) - SERIAL_OF_1970) * DAY)
        seconds, is_valid = (
            tf.where(is_serial, tf.cast(moments, tf.int64), seconds),
            is_valid | is_serial,
        )
    is_valid &= (seconds >= EARLIEST) & (seconds <= LATEST)
    return tf.where(is_valid, _written(seconds), "")


def _days(
    texts: tf.Tensor, formats: tuple[str, ...], first_year: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Days since 1970, and which of the texts are days at all."""
    texts = tf.strings.regex_replace(texts, r"\x01", "?")
    for found in filter(None, map(day_pattern, formats)):
        groups = {field: rf"\{number}" for number, field in enumerate(found.fields, 1)}
        parts = {"year": "1900", "month": "1", "day": "1"} | groups
        texts = tf.strings.regex_replace(texts, found.pattern, "\x01" + "|".join(parts.values()))
    fields = r"^\x01(.*)\|(.*)\| ?(.*)$"
    is_day = tf.strings.regex_full_match(texts, fields)
    texts = tf.where(is_day, texts, "\x011970|1|1")
    year, month, day = (tf.strings.regex_replace(texts, fields, rf"\{n}") for n in (1, 2, 3))
    is_named = tf.equal(tf.strings.lower(tf.strings.substr(month, 0, 3))[..., None], SHORT_MONTHS)
    named = tf.reduce_sum(tf.cast(is_named, tf.int64) * np.arange(1, 13), axis=-1)
    is_short = tf.strings.length(year) < 4
    year, month, day = tf.unstack(_number(tf.stack([year, tf.where(named > 0, "", month), day])))
    year = tf.where(is_short, full_year(year, first_year), year)
    month += named
    days = days_since_1970(year, month, day)
    is_in_month = days < days_since_1970(year + month // 12, month % 12 + 1, 1)
    return days, is_day & is_in_month & (year > 0)


def _number(digits: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_number(tf.strings.join(["0", digits]), tf.int64)


def _written(seconds: tf.Tensor) -> tf.Tensor:
    parts = parts_of(seconds)
    pairs = tf.stack([parts["month"], parts["day"], parts["hour"], parts["minute"], seconds % 60])
    month, day, hour, minute, second = tf.unstack(tf.strings.as_string(pairs, width=2, fill="0"))
    year = tf.strings.as_string(parts["year"], width=4, fill="0")
    clock = tf.strings.join(["T", hour, ":", minute, ":", second])
    return tf.strings.join([year, "-", month, "-", day, tf.where(seconds % DAY > 0, clock, "")])
