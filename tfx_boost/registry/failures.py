"""Records the runs that end in an error."""

import contextlib
from collections.abc import Iterator
from itertools import takewhile

from tfx_boost.config.pipeline import Config
from tfx_boost.errors import describe
from tfx_boost.registry.record import Record
from tfx_boost.registry.registry import Registry

MOST_ERRORS_IN_A_ROW = 10
_LONGEST_REASON = 2000


@contextlib.contextmanager
def recording_errors(config: Config) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The registry may be the very thing that failed, and the first error says more.
        with contextlib.suppress(Exception):
            record_error(Registry(config.registry_folder, config.serving_folder), describe(error))
        raise


def record_error(registry: Registry, reason: str) -> None:
    """A repeated error is counted in one entry. Of many in a row, the first and the newest stay."""
    reason = reason[:_LONGEST_REASON]
    with registry.changing():
        errors = list(takewhile(lambda record: record.status == "error", registry.newest_first()))
        if errors and errors[0].reason == reason:
            number, count = errors[0].number, errors[0].count + 1
        else:
            number, count = registry.next_entry()[0], 1
            for old in errors[MOST_ERRORS_IN_A_ROW - 2 : -1]:
                registry.forget(old)
        registry.add(Record(number=number, status="error", reason=reason, count=count))
