"""What an Examples artifact records about its rows."""

from pathlib import Path

from pydantic import BaseModel

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.contract.inputs import InputContract, Spelling
from tfx_boost.examples.fingerprints import Fingerprints
from tfx_boost.examples.split import SplitRecipe

INFO_FILE = "table.json"
AS_WRITTEN_FILE = "as_written.arrow"
"""Some rows' text and dates as a file had them, and as clients may send them."""
ROW_HASHES = "rows"
"""A folder with the hashes of each snapshot's rows, by its serial."""
SPLITS = ("train", "eval")


class FileInfo(BaseModel):
    path: str
    size: int
    digest: str
    is_eval: bool
    """Whether the file is one of `data.eval_path`."""
    serial: int = 0
    """Stays with the file from run to run, and tells its rows from equal ones in other files."""
    known_rows: int = 0
    """How many of its first rows the serving model's run read too."""
    is_snapshot: bool = False
    """Whether it is a query or a Delta table, whose rows come in any order."""
    is_revised: bool = False
    """Whether some of a snapshot's known rows have other values now, or are gone."""
    id_column: str | None = None
    """What tells a snapshot's rows apart. Without it, all their values do."""
    updated_rows: int = 0
    """How many of the `known_rows`, the last, are known only by their id."""
    copies: int = 0
    """How many of a snapshot's rows equal another."""
    rows: int = 0
    absent: list[str] = []
    """The table's columns that this file lacks."""


def lost_columns(files: list[FileInfo]) -> list[str]:
    """The columns that only older training files have. Rows to come will lack them too."""
    training = [file for file in files if file.rows and not file.is_eval]
    return ([file for file in training if file.rows > file.known_rows] or training)[-1].absent


class Span(BaseModel):
    """Rows that arrived together since the serving model's run, and are checked on their own."""

    name: str
    parts: list[int] = []
    """The numbers of its Parquet files, in both splits."""
    rows: int = 0
    unlabelled: int = 0
    is_fair: bool = True
    """False for updated rows, which may all be of one kind, such as customers who have left."""


class TypeChange(BaseModel):
    """A column whose values no longer have the stored type, and which was read as text."""

    column: str
    expected: ColumnType
    place: str
    examples: list[str]


class TableInfo(BaseModel):
    version: int = 1
    types: dict[str, ColumnType]
    empty: list[str] = []
    """Columns that have never held a value. Their type is a placeholder."""
    identifiers: list[str] = []
    """Row numbers, keys and groups: columns whose values are expected to be new."""
    rows: dict[str, int]
    """By split."""
    unlabelled: int = 0
    """Rows dropped for having no label."""
    recipe: SplitRecipe
    fingerprints: Fingerprints | None = None
    data: DataSettings | None = None
    """How the files were read."""
    spellings: dict[str, Spelling] = {}
    files: list[FileInfo] = []
    spans: list[Span] = []
    type_changes: list[TypeChange] = []
    notes: list[str] = []

    @property
    def contract(self) -> InputContract:
        """What later runs read their files through."""
        known = {name: kind for name, kind in self.types.items() if name not in self.empty}
        return InputContract(inputs=known, data=self.data, spellings=self.spellings)

    @property
    def fair_spans(self) -> list[Span]:
        return [span for span in self.spans if span.is_fair and span.rows]

    def write(self, uri: Path) -> None:
        (uri / INFO_FILE).write_text(self.model_dump_json(), encoding="utf-8")


def dropped_note(n_rows: int, label: str) -> str:
    return f"Dropped {n_rows:,} {'row' if n_rows == 1 else 'rows'} with no {label!r}."
