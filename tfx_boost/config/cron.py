"""Five-field cron lines, read as crontab reads them."""

import re

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FIELDS = (
    ("minute", 0, 59, ()),
    ("hour", 0, 23, ()),
    ("day", 1, 31, ()),
    ("month", 1, 12, _MONTHS),
    ("weekday", 0, 7, WEEKDAYS),
)


def check_cron(line: str) -> str:
    expand_cron(line)
    return " ".join(line.split())


def expand_cron(line: str) -> dict[str, list[int]]:
    """The values that each field allows. Sunday is 0.

    Schedulers disagree on Sunday's number and on steps, so they are given plain lists.
    """
    fields = line.lower().split()
    if len(fields) != len(_FIELDS):
        raise ValueError(
            f"{line!r} has {len(fields)} fields, but needs five: minute, hour, day, month and "
            'weekday, as in "0 3 * * *"'
        )
    allowed = {
        kind[0]: sorted({value for part in field.split(",") for value in _expand(part, *kind)})
        for field, kind in zip(fields, _FIELDS, strict=True)
    }
    allowed["weekday"] = sorted({day % 7 for day in allowed["weekday"]})
    return allowed


def either_day_will_do(line: str) -> bool:
    """Cron's oddity: where both day and weekday are restricted, either one starts the job."""
    _, _, day, _, weekday = line.split()
    return not day.startswith("*") and not weekday.startswith("*")


def _expand(part: str, field: str, low: int, high: int, names: tuple[str, ...]) -> range:
    numbered = part
    for index, name in enumerate(names):
        numbered = numbered.replace(name, str(index + low))
    if match := re.fullmatch(r"(?:\*|(\d+)(?:-(\d+))?)(?:/([1-9]\d*))?", numbered):
        first, last, step = match.groups()
        start = int(first or low)
        end = int(last or (high if step or not first else first))
        if low <= start <= end <= high:
            return range(start, end + 1, int(step or 1))
    raise ValueError(
        f"{part!r} is no valid {field}: use {low} to {high}, a range, a list or a step"
    )
