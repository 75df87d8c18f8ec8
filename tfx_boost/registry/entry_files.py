"""An entry's files, each used only if it has the digest that was recorded for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from upath import UPath

from tfx_boost.registry.file_checks import IN_EVERY_MODEL, is_well_formed
from tfx_boost.serving.digests import sha256
from tfx_boost.serving.layout import ENSEMBLE_FILE, GRAPH_FILE, WARM_UP_FILE
from tfx_boost.storage.atomic import files_below, read_if_there, remove_files, write_whole

MODEL = "model"

_TELL_MODELS_APART = (GRAPH_FILE, ENSEMBLE_FILE)
_NO_SOUND_COPY = "unknown"


@dataclass(frozen=True)
class EntryFiles:
    """A model's files have a second copy in the serving folder, and either will do."""

    folder: UPath
    served: UPath | None
    digests: dict[str, str]

    def copy_to(self, target: Path, only: str | None = None) -> list[str]:
        """Returns the files with no intact copy. The parts that they belong to are left out."""
        names = [name for name in self.digests if only in (None, part_of(name))]
        damaged = []
        for name in names:
            if (content := self._read(name)) is None:
                damaged.append(name)
            else:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                (target / name).write_bytes(content)
        parts = set(map(part_of, damaged))
        remove_files(target, [name for name in names if part_of(name) in parts])
        return damaged

    def has_intact_model(self) -> bool:
        return all(self._read(f"{MODEL}/{name}") is not None for name in self._model_files)

    def mend_model(self) -> None:
        for name in self._model_files:
            self._read(f"{MODEL}/{name}")

    def is_partly_served(self) -> bool:
        return any(map(self._is_served, self._model_files))

    def served_condition(self) -> Literal["intact", "damaged", "foreign"]:
        """`foreign` if another model has taken this version's number."""
        assert self.served is not None
        # Warm-up requests are the operator's to replace or remove, but a server must read them.
        checked = [name for name in self._model_files if name != WARM_UP_FILE]
        differing = {name for name in checked if not self._is_served(name)}
        if not is_well_formed(WARM_UP_FILE, read_if_there(self.served / WARM_UP_FILE) or b""):
            differing.add(WARM_UP_FILE)
        if not differing:
            return "intact"
        is_another = differing.issuperset(_TELL_MODELS_APART) and is_well_formed(
            GRAPH_FILE, read_if_there(self.served / GRAPH_FILE)
        )
        return "foreign" if is_another else "damaged"

    def remove_served(self) -> None:
        """Only files that are as we wrote them, unless the version is known to be ours."""
        assert self.served is not None
        is_ours = any(map(self._is_served, _TELL_MODELS_APART))
        if not is_ours and (self.served / GRAPH_FILE).exists():
            return
        names = [name for name in self._model_files if is_ours or self._is_served(name)]
        # The graph goes first, so that what remains never counts as a version.
        remove_files(self.served, sorted(names, key=lambda name: name != GRAPH_FILE))

    @property
    def _model_files(self) -> list[str]:
        return [name.partition("/")[2] for name in self.digests if part_of(name) == MODEL]

    def _is_served(self, name: str) -> bool:
        return self.served is not None and self._matches(
            f"{MODEL}/{name}", read_if_there(self.served / name)
        )

    def _matches(self, name: str, content: bytes | None) -> bool:
        return content is not None and sha256(content) == self.digests.get(name)

    def _read(self, name: str) -> bytes | None:
        """An intact copy in the serving folder also mends the registry's."""
        if self._matches(name, content := read_if_there(self.folder / name)):
            return content
        content = _served_copy(self.served, name)
        if content is None or not self._matches(name, content):
            return None
        write_whole(self.folder / name, content)
        return content


def part_of(name: str) -> str:
    return name.partition("/")[0]


def inferred_digests(folder: UPath, served: UPath | None, parts: Iterable[str]) -> dict[str, str]:
    """For an entry that recorded none: those of its well-formed files, where both copies agree."""
    names = {name for name in files_below(folder) if part_of(name) in parts}
    if served is not None:
        names |= {f"{MODEL}/{name}" for name in IN_EVERY_MODEL}
        pairs = [(folder / MODEL / name, served / name) for name in _TELL_MODELS_APART]
        if not any((it := read_if_there(a)) and it == read_if_there(b) for a, b in pairs):
            served = None
    digests = {}
    for name in sorted(names):
        copies = [read_if_there(folder / name)]
        if not name.endswith(WARM_UP_FILE):
            copies.append(_served_copy(served, name))
        sound = [copy for copy in copies if copy is not None and is_well_formed(name, copy)]
        longest = max(sound, key=len, default=b"")
        # Of two copies, one that merely ends sooner was cut short.
        agree = sound and all(longest.startswith(copy) for copy in sound)
        digests[name] = sha256(longest) if agree else _NO_SOUND_COPY
    return digests


def _served_copy(served: UPath | None, name: str) -> bytes | None:
    part, _, rest = name.partition("/")
    return read_if_there(served / rest) if served is not None and part == MODEL else None
