"""Five-field cron lines, as crontab reads them."""

import re
from datetime import datetime

_FIELDS = "minute (0-59), hour (0-23), day (1-31), month (1-12) and weekday (0-7)"


def check_cron(line: str) -> str:
    from cronsim import CronSim, CronSimError  # Only a config with a schedule waits for it.

    fields = line.split()
    hint = f'{_FIELDS}, each a number, a range, a list or a step, as in "0 3 * * *"'
    if len(fields) != 5:
        raise ValueError(f"{line!r} has {len(fields)} fields, but needs five: {hint}")
    try:
        CronSim(line, datetime.now())
    except CronSimError as error:
        raise ValueError(f"{line!r} has a {str(error).lower()}. Give {hint}") from None
    if re.search("[L#]", fields[2] + fields[4], re.IGNORECASE):
        raise ValueError(f"{line!r} uses L or #, which crontab and Kubeflow lack. Give {hint}")
    return " ".join(fields)


def weekdays(line: str) -> list[int]:
    """Those that the line's last field allows. Sunday is 0."""
    from cronsim import CronSim

    allowed = CronSim(line, datetime.now()).weekdays
    return [day for day in range(7) if day in allowed or day + 7 in allowed]
