"""ISO dates to their parts, in standard TensorFlow ops."""

import tensorflow as tf

from tfx_boost.config.features import DatePart

_DAY = 86_400
_ISO = (
    r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
    r"([T ]([01]\d|2[0-3]):[0-5]\d(:[0-6]\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?"
)
# The Gregorian calendar repeats every 400 years. Counting years from March puts leap days last.
_ERA_DAYS = 146_097
_DAYS_BEFORE_1970 = 719_468


def date_parts(text: tf.Tensor) -> tuple[dict[DatePart, tf.Tensor], tf.Tensor]:
    """Every part as int64, and which of the strings are dates at all."""
    is_date = tf.strings.regex_full_match(text, _ISO)
    text = tf.where(is_date, text, "1970-01-01")
    clock = _digits(text, 19)
    year = _pair(clock, 0) * 100 + _pair(clock, 2)
    has_seconds = tf.cast(tf.equal(clock[:, 16], ord(":") - ord("0")), tf.int64)
    time = _days(year, _pair(clock, 5), _pair(clock, 8)) * _DAY - _offset_seconds(text)
    time += _pair(clock, 11) * 3600 + _pair(clock, 14) * 60 + _pair(clock, 17) * has_seconds

    days = time // _DAY
    year, month, day = _calendar(days)
    one = tf.ones_like(year)
    parts: dict[DatePart, tf.Tensor] = {
        "time": time,
        "year": year,
        "month": month,
        "day": day,
        "weekday": (days + 3) % 7,
        "day_of_year": days - _days(year, one, one) + 1,
        "hour": time % _DAY // 3600,
        "minute": time % 3600 // 60,
    }
    return parts, is_date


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


def _days(year: tf.Tensor, month: tf.Tensor, day: tf.Tensor) -> tf.Tensor:
    """Days since 1970-01-01."""
    year -= tf.cast(month <= 2, tf.int64)
    day_from_march = (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    return _days_before(year) + day_from_march - _DAYS_BEFORE_1970


def _days_before(year: tf.Tensor) -> tf.Tensor:
    return year * 365 + year // 4 - year // 100 + year // 400


def _calendar(days: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The inverse of `_days`."""
    days += _DAYS_BEFORE_1970
    year = (days + 2) * 400 // _ERA_DAYS  # Right, or one too high.
    year -= tf.cast(_days_before(year) > days, tf.int64)
    day_from_march = days - _days_before(year)
    month_from_march = (5 * day_from_march + 2) // 153
    month = (month_from_march + 2) % 12 + 1
    day = day_from_march - (153 * month_from_march + 2) // 5 + 1
    return year + tf.cast(month <= 2, tf.int64), month, day
