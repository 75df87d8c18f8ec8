"""The readers of a table's columns, and what they hand from one shard of its files to the next."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfx_boost.config.data import ColumnType
from tfx_boost.contract.inputs import InputContract, Spelling
from tfx_boost.readers.column import ColumnReader, Findings

State = dict[tuple[str, str], Any]
"""All that decides how further rows are read, by scope and column."""

_ALL_FILES, _THIS_FILE = "all files", "this file"


class Columns(Mapping[str, ColumnReader]):
    def __init__(self, contract: InputContract, label: str | None) -> None:
        self._contract, self._label = contract, label
        self._readers: dict[str, ColumnReader] = {}
        self.in_file: dict[str, bool] = {}
        """The columns of this file's rows so far, and whether each one's reader has started."""

    def __getitem__(self, name: str) -> ColumnReader:
        return self._readers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)

    def reader(self, name: str, kind: ColumnType | None = None) -> ColumnReader:
        """A new one has the type in the contract, or else `kind`."""
        if name not in self._readers:
            contract = self._contract
            self._readers[name] = ColumnReader(
                name,
                contract.inputs.get(name, kind),
                contract.settings,
                name == self._label,
                contract.spellings.get(name),
                self._label is not None,
            )
        return self._readers[name]

    @property
    def types(self) -> dict[str, ColumnType | None]:
        """The types that hold all values so far. None for a column that has had no value."""
        return {name: column.kind for name, column in self.items()}

    @property
    def spellings(self) -> dict[str, Spelling]:
        """What the files so far, or else those of training, show of each column."""
        found = {name: column.found_spelling for name, column in self.items()}
        return {name: spelling for name, spelling in found.items() if spelling != Spelling()}

    @property
    def must_read_again(self) -> bool:
        """Whether the files must be read with `spellings`, as their first rows were misleading."""
        return any(column.dates.must_read_again for column in self.values())

    def finish(self) -> list[str]:
        """Checks what only all rows can tell, and returns the notes on the columns."""
        for column in self.values():
            column.dates.check_year_is_last()
        remarks = {name: column.remark or column.dates.remark for name, column in self.items()}
        # A doubt stays one.
        return [type(it)(f"Column {name!r} {it}.") for name, it in remarks.items() if it]

    @property
    def state(self) -> State:
        state: State = {(_ALL_FILES, name): column.learnt for name, column in self.items()}
        for name, is_started in self.in_file.items():
            state[_THIS_FILE, name] = self[name].learnt_in_file if is_started else None
        return state

    def resume(self, state: State) -> None:
        for (scope, name), learnt in state.items():
            if scope == _ALL_FILES:
                self.reader(name).learnt = learnt
            else:
                self.in_file[name] = learnt is not None
                if learnt is not None:
                    self.reader(name).learnt_in_file = learnt

    @property
    def findings(self) -> list[tuple[str, Findings]]:
        """What was seen, but does not bear on how further rows are read."""
        return [(name, column.findings) for name, column in self.items() if any(column.findings)]

    def add_findings(self, findings: Iterable[tuple[str, Findings]]) -> None:
        for name, found in findings:
            self[name].add_findings(found)


def between_files(state: State) -> State:
    return {key: learnt for key, learnt in state.items() if key[0] == _ALL_FILES}
