"""ISO dates to their parts, in standard TensorFlow ops."""

import tensorflow as tf

from tfx_boost.config.features import DatePart
from tfx_boost.contract.dates import DAY
from tfx_boost.transform.calendar import ISO, days_since_1970, parts_of


def date_parts(text: tf.Tensor) -> tuple[dict[DatePart, tf.Tensor], tf.Tensor]:
    """Every part as int64, and which of the strings are dates at all."""
    is_date = tf.strings.regex_full_match(text, ISO)
    text = tf.where(is_date, text, "1970-01-01")
    clock = _digits(text, 19)
    year = _pair(clock, 0) * 100 + _pair(clock, 2)
    has_seconds = tf.cast(tf.equal(clock[:, 16], ord(":") - ord("0")), tf.int64)
    time = days_since_1970(year, _pair(clock, 5), _pair(clock, 8)) * DAY - _offset_seconds(text)
    time += _pair(clock, 11) * 3600 + _pair(clock, 14) * 60 + _pair(clock, 17) * has_seconds
    return parts_of(time), is_date


def _digits(text: tf.Tensor, width: int) -> tf.Tensor:
    """Each byte less that of `0`, shape (rows, width). Past the end of a string it is 0."""
    raw = tf.reshape(tf.io.decode_raw(text, tf.uint8, fixed_length=width), [-1, width])
    return tf.where(raw > 0, tf.cast(raw, tf.int64) - ord("0"), tf.constant(0, tf.int64))


def _pair(digits: tf.Tensor, start: int) -> tf.Tensor:
    return digits[:, start] * 10 + digits[:, start + 1]


def _offset_seconds(text: tf.Tensor) -> tf.Tensor:
    zone = tf.strings.regex_replace(text, r"^.{10}[^+-]*|:", "")
    digits = _digits(zone, 5)
    seconds = _pair(digits, 1) * 3600 + _pair(digits, 3) * 60
    return tf.where(tf.equal(digits[:, 0], ord("-") - ord("0")), -seconds, seconds)
