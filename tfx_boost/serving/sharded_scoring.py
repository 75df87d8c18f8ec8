"""Scores the shards of a user's files on workers. Each writes one piece of the output."""

import os
import uuid
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from tfx_boost.contract.arrays import read_ahead
from tfx_boost.contract.inputs import InputContract
from tfx_boost.examples.batches import ShardReader, ShardReading
from tfx_boost.examples.typed_table import read_shards
from tfx_boost.readers.columns import State
from tfx_boost.readers.dividing import Shard
from tfx_boost.readers.reader import TableReader, no_rows_error
from tfx_boost.readers.source import Source
from tfx_boost.readers.totals import Sums
from tfx_boost.serving.file_scoring import FileScorer, paired
from tfx_boost.serving.row_checks import Counts, RowChecks
from tfx_boost.serving.scoring_summary import ScoringSummary
from tfx_boost.serving.table_writer import Piece, write_piece
from tfx_boost.sharding.workers import Workers
from tfx_boost.storage.location import locate

_KEPT = "\0"
"""Marks the second reader's columns in the state. No column's name starts so."""


@dataclass
class _ScoredShard(ShardReading):
    piece: Piece | None = None
    counts: Counts | None = None


def score_shards(
    scorer: FileScorer, shards: list[Shard], ending: str, checks: RowChecks, workers: Workers
) -> tuple[list[Piece], list[str]]:
    """The pieces in order, which lie in the workers' shared folder, and the notes on the files."""
    card, pieces = scorer.model.card, []
    contract = InputContract(inputs=card.inputs, data=scorer.settings, spellings=card.spellings)
    folder = locate(str(workers.shared))

    def take(reading: ShardReading) -> None:
        assert isinstance(reading, _ScoredShard)
        if reading.piece and reading.counts:
            pieces.append(reading.piece)
            checks.merge(reading.counts)

    link = _ShardScorer(folder, contract, None, scorer.folder_types, scorer, ending)
    notes = read_shards(link, shards, workers, take).notes
    if not pieces:
        raise no_rows_error(list(dict.fromkeys(file.name for file in chain(*shards))))
    return pieces, list(notes)


@dataclass(frozen=True)
class _ShardScorer(ShardReader):
    scorer: FileScorer
    ending: str

    def _begin(self, shard: Shard, copies: Shard) -> ShardReading:
        return _ScoredShard()

    def _sources(self, files: Shard) -> list[Source]:
        return list(self.scorer.readers(files)[0].sources)

    def _read(self, files: Shard, state: State, reading: ShardReading) -> State:
        assert isinstance(reading, _ScoredShard)
        readers = self.scorer.readers(files)
        first, *others = readers
        first.columns.resume({key: it for key, it in state.items() if key[1][:1] != _KEPT})
        for other in others:
            other.columns.resume({(a, b[1:]): it for (a, b), it in state.items() if b[:1] == _KEPT})
        seed = zlib.crc32(os.fsencode(files[0].name)) + getattr(files[0].section, "start", 0)
        checks = RowChecks(self.scorer.model, ScoringSummary(), seed)
        kept = ((table for _, table in other.batches()) for other in others)
        rows = paired([self._inputs(first, reading), *kept])
        scored = chain.from_iterable(self.scorer.score(it, checks) for it in rows)
        # A name of its own, which nobody learns unless this attempt ends well.
        path = self.folder / f"{uuid.uuid4().hex}{self.ending}"
        reading.piece, reading.counts = write_piece(read_ahead(scored), path), checks.counts
        reading.notes, reading.findings = list(first.notes), first.columns.findings
        reading.total_word = first.sources[0].total_word
        of_kept = (it for other in others for it in other.columns.state.items())
        return first.columns.state | {(scope, _KEPT + name): it for (scope, name), it in of_kept}

    def _inputs(self, reader: TableReader, reading: ShardReading) -> Iterator[pa.Table]:
        """A section's are stored too, as only all sections together can tell a row of totals."""
        source = reader.sources[0]
        for runs, table in reader.batches():
            if source.file.section and source.may_have_totals:
                reading.batches.append(self._stored(table, runs, reading.batches[-1:]))
                reading.sums.append(Sums.of(table))
            yield table
