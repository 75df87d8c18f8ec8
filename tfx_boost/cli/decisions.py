"""`tfx-boost promote`, `rollback` and `accept`."""

from tfx_boost.registry import decisions, promotion
from tfx_boost.registry.actor import current_actor, storable
from tfx_boost.registry.announcements import announce
from tfx_boost.registry.failures import print_note
from tfx_boost.registry.output_folder import load_project
from tfx_boost.registry.record import Record
from tfx_boost.registry.recovery import back_to_serving
from tfx_boost.registry.registry import open_registry


class Decision:
    """What one person decides about one pipeline, and why."""

    def __init__(self, location: str, overrides: list[str] | None, reason: str | None) -> None:
        self._project = load_project(location, overrides or [])
        self._registry = open_registry(self._project)
        self._actor = current_actor(self._project)
        self._comment = storable(reason or "").strip() or None

    def promote(self, entry: int) -> None:
        # A folder that is absent may only not be mounted here, and a run would know better.
        if self._registry.serving.path.exists():
            for note in back_to_serving(self._project):
                print_note(note)
        keep = self._project.keep_versions
        done = promotion.promote(self._registry, entry, self._actor, self._comment, keep)
        if done.is_new:
            self._tell(done.record)
        else:
            print(f"Entry {entry} is already being served, as version {done.record.version}.")

    def roll_back(self, version: int) -> None:
        self._tell(decisions.roll_back(self._registry, version, self._actor, self._comment))

    def accept(self) -> None:
        print(decisions.accept(self._registry, self._actor, self._comment).reason)

    def _tell(self, record: Record) -> None:
        print(record.reason, flush=True)
        for note in announce(self._project, record):
            print_note(note)
