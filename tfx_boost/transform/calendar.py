"""The Gregorian calendar in integer arithmetic, for NumPy's arrays and TensorFlow's alike."""

from typing import Any

from tfx_boost.config.features import DatePart
from tfx_boost.contract.dates import DAY

ISO = (
    r"(?P<year>\d{4})-(?P<month>0[1-9]|1[0-2])-(?P<day>0[1-9]|[12]\d|3[01])"
    r"(?:[T ](?P<hour>[01]\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d)(?:\.\d+)?)?"
    r"(?:Z|(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?)?)?"
)
# The calendar repeats every 400 years. Counting years from March puts leap days last.
_ERA_DAYS = 146_097
_DAYS_BEFORE_1970 = 719_468


def days_since_1970(year: Any, month: Any, day: Any) -> Any:
    day_from_march = (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    return _days_before(year - (14 - month) // 12) + day_from_march - _DAYS_BEFORE_1970


def parts_of(seconds: Any) -> dict[DatePart, Any]:
    """From seconds since 1970."""
    days = seconds // DAY
    count = days + _DAYS_BEFORE_1970
    year = (count + 2) * 400 // _ERA_DAYS  # Right, or one too high.
    year = year + (count - _days_before(year)) // 366
    day_from_march = count - _days_before(year)
    month_from_march = (5 * day_from_march + 2) // 153
    return {
        "time": seconds,
        "year": year + month_from_march // 10,
        "month": (month_from_march + 2) % 12 + 1,
        "day": day_from_march - (153 * month_from_march + 2) // 5 + 1,
        "weekday": (days + 3) % 7,
        "day_of_year": days - days_since_1970(year + month_from_march // 10, 1, 1) + 1,
        "hour": seconds % DAY // 3600,
        "minute": seconds % 3600 // 60,
    }


def _days_before(year: Any) -> Any:
    return year * 365 + year // 4 - year // 100 + year // 400
