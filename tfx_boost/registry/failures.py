"""Records the runs that end in an error, and tells `notify` of them."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from itertools import takewhile

from tfx_boost.config.pipeline import Config
from tfx_boost.errors import describe
from tfx_boost.registry.actor import Actor, current_actor
from tfx_boost.registry.announcements import announce_failure, kind_of
from tfx_boost.registry.record import Record
from tfx_boost.registry.registry import Registry, open_registry

MOST_ERRORS_IN_A_ROW = 10
_LONGEST_REASON = 2000


def print_note(note: str) -> None:
    print(f"Note: {note}", file=sys.stderr)


@contextlib.contextmanager
def recording_errors(config: Config, tell: Callable[[str], None] = print_note) -> Iterator[None]:
    """`tell` gets a note for each message that could not be delivered."""
    try:
        yield
    except Exception as error:
        entry = None
        # The registry may be the very thing that failed, and the first error says more.
        with contextlib.suppress(Exception):
            registry = open_registry(config.project)
            entry = record_error(registry, describe(error), current_actor(config))
        for note in announce_failure(config.project, kind_of(error), entry):
            tell(note)
        raise


def record_error(registry: Registry, reason: str, actor: Actor | None = None) -> Record:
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
        record = Record(number=number, status="error", reason=reason, count=count, actor=actor)
        registry.add(record)
        return record
