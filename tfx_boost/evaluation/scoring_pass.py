"""The pass over the eval rows: a stream of tables in this process, or stored shards on workers."""

import pickle
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import pyarrow as pa
from upath import UPath

from tfx_boost.contract.arrays import read_ahead
from tfx_boost.evaluation import thinning
from tfx_boost.evaluation.baselines import EarlierModel
from tfx_boost.evaluation.row_scores import RowScores, Scorer, Units
from tfx_boost.evaluation.scored_rows import ScoredRows, outcomes_of, why_incomparable
from tfx_boost.evaluation.slices import ranged_columns
from tfx_boost.evaluation.thinning import Chances, Strata, Tally, ThinnedScores, join_thinned
from tfx_boost.examples.shards import Shard, StoredRows
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.storage.atomic import write_whole

EvalRows = StoredRows | Iterable[pa.Table]


def with_schema(rows: EvalRows) -> tuple[EvalRows, pa.Schema | None]:
    """A stream must give up its first table to tell, and an empty one has none."""
    if isinstance(rows, StoredRows):
        return rows, rows.schema
    tables = iter(rows)
    head = next(tables, None)
    return ([], None) if head is None else (chain([head], tables), head.schema)


def score_rows(
    model: ServedModel,
    baselines: Mapping[str, EarlierModel],
    rows: EvalRows,
    slicings: Sequence[tuple[str, ...]],
    gated: Collection[tuple[str, ...]],
    units: Units,
    may_thin: bool,
) -> ScoredRows:
    """Holds on to labels, predictions and the columns of the `slicings`."""
    rows, schema = with_schema(rows)
    incomparable = {
        name: reason
        for name, earlier in baselines.items()
        if schema and (reason := why_incomparable(model, earlier.model, schema))
    }
    compared = {name: it for name, it in baselines.items() if name not in incomparable}
    scorer = Scorer(model, compared, list(dict.fromkeys(chain(*slicings))), units)
    outcomes = partial(outcomes_of, model, compared, incomparable)
    if not isinstance(rows, StoredRows):
        return outcomes(scorer(((table, slice(0, len(table))) for table in rows if len(table)), 0))
    if len(rows) <= thinning.MOST_ROWS or not may_thin:
        return outcomes(RowScores.join(rows.workers.map(partial(_score, scorer), rows.shards())))

    ranged = ranged_columns(model, pa.concat_tables(rows.windows(scorer.keep))) if slicings else ()
    strata = Strata(model.ensemble, slicings, gated, ranged)
    with rows.workers.scratch() as folder:
        passes, shards = _TwoPasses(scorer, outcomes, folder), rows.shards()
        tallies = rows.workers.map(partial(passes.tally, strata), shards)
        chances = Chances.of(strata, tallies, len(rows))
        return outcomes(join_thinned(rows.workers.map(partial(passes.thin, chances), shards)))


def _score(scorer: Scorer, shard: Shard) -> RowScores:
    return scorer(read_ahead(shard.stored()), shard.rows.start)


@dataclass(frozen=True)
class _TwoPasses:
    """The scores wait in `folder` between them."""

    scorer: Scorer
    outcomes: Callable[[RowScores], ScoredRows]
    folder: UPath

    def tally(self, strata: Strata, shard: Shard) -> Tally:
        scores = _score(self.scorer, shard)
        write_whole(self.folder / str(shard.rows.start), pickle.dumps(scores))
        return strata.tally(self.outcomes(scores))

    def thin(self, chances: Chances, shard: Shard) -> ThinnedScores:
        scores = pickle.loads((self.folder / str(shard.rows.start)).read_bytes())
        return chances.thin(scores, self.outcomes(scores), shard.rows.start)
