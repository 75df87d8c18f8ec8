"""LambdaRank: a logistic loss on pairs of rows, weighted by what their swap does to NDCG."""

import math

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import exp, kernel
from tfx_boost.runtime.threads import run_ranges
from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN
from tfx_boost.trainer.losses.loss import Loss, LossTargets
from tfx_boost.trainer.losses.queries import WholeQueries

_TOP_PLACES = 30
"""A pair counts if one of its rows is ranked this high."""
_SCORED_PLACES = 10
_LEAST_HESSIAN = 1e-12
_QUERIES_PER_TASK = 256


class LambdaRank(Loss):
    name = f"1 - ndcg@{_SCORED_PLACES}"
    max_step = 10.0
    is_row_by_row = False

    def __init__(self, targets: LossTargets, n_threads: int) -> None:
        super().__init__(targets)
        assert targets.group is not None
        self._n_threads = n_threads
        self._queries = queries = WholeQueries(targets.group, targets.cluster)
        self._gains = np.exp2(queries.complete(targets.label)) - 1
        group = queries.complete(targets.group)
        self._by_query = np.argsort(group, kind="stable")
        self._ranked = self._by_query.copy()
        """Each query's rows as they were last ranked. They change little from round to round."""
        sizes = np.unique(group, return_counts=True)[1]
        self._query_start = np.cumsum([0, *sizes])
        self._discounts = 1 / np.log2(np.arange(sizes.max(initial=0)) + 2.0)
        self._best_dcg = {n: self._dcg(self._gains, n) for n in (_TOP_PLACES, _SCORED_PLACES)}
        # A query is counted by the worker that has its first row.
        starts_here = self._by_query[self._query_start[:-1]] >= queries.own.start
        n_scored = np.count_nonzero(self._best_dcg[_SCORED_PLACES][starts_here])
        count = targets.cluster.count
        self._rows_per_query = count(len(targets.label)) / max(count(n_scored), 1)

    def best_constant(self) -> NDArray[np.float64]:
        return np.zeros(1)

    def fill_gradients(self, margins: np.ndarray, pairs: np.ndarray, start: int, stop: int) -> None:
        def compute_queries(first: int, last: int) -> None:
            starts, best = self._query_start[first : last + 1], self._best_dcg[_TOP_PLACES][first:]
            _rank(margin, starts, ranked)
            sums = np.empty((6, len(self._discounts)))
            _lambdas(self._gains, margin, ranked, starts, best, self._discounts, sums, whole)

        margin, own = self._queries.complete(margins[0]), self._queries.own
        ranked, borrows = self._ranked, len(margin) > margins.shape[1]
        whole = np.empty(2 * len(margin), pairs.dtype) if borrows else pairs[0]
        run_ranges(compute_queries, len(self._query_start) - 1, _QUERIES_PER_TASK, self._n_threads)
        if borrows:
            pairs[0] = whole[2 * own.start : 2 * own.stop]

    def values(self, margins: np.ndarray) -> NDArray[np.float64]:
        """Shares out each query's loss among its rows, so that all queries count the same."""
        best, sizes = self._best_dcg[_SCORED_PLACES], np.diff(self._query_start)
        reached = self._dcg(self._queries.complete(margins[0]), _SCORED_PLACES)
        lost = (best - reached) / np.where(best > 0, best, 1)
        values = np.empty(len(self._gains))
        per_row = self._rows_per_query / sizes
        values[self._by_query] = np.repeat(lost * per_row, sizes)
        return values[self._queries.own]

    def _dcg(self, scores: NDArray[np.float64], n_places: int) -> NDArray[np.float64]:
        ranked, starts = self._ranked, self._query_start[:-1]
        _rank(scores, self._query_start, ranked)
        place = np.arange(len(ranked)) - np.repeat(starts, np.diff(self._query_start))
        gained = self._gains[ranked] * self._discounts[place] * (place < n_places)
        return np.add.reduceat(gained, starts) if len(starts) else np.empty(0)


@kernel
def _rank(scores: np.ndarray, starts: np.ndarray, ranked: np.ndarray) -> None:
    """Order each query's rows by falling score, ties by row number. This is Shell's sort."""
    for query in range(len(starts) - 1):
        rows = ranked[starts[query] : starts[query + 1]]
        gap = len(rows)
        while gap > 1:
            gap = max(gap * 4 // 9, 1)
            for place in range(gap, len(rows)):
                row, at = rows[place], place
                while at >= gap and (scores[rows[at - gap]], row) < (scores[row], rows[at - gap]):
                    rows[at] = rows[at - gap]
                    at -= gap
                rows[at] = row


@kernel
def _lambdas(
    gains: np.ndarray,
    margin: np.ndarray,
    ranked: np.ndarray,
    starts: np.ndarray,
    best_dcg: np.ndarray,
    discounts: np.ndarray,
    sums: np.ndarray,
    pairs: np.ndarray,
) -> None:
    hessians, gradients, gain, score = sums[0], sums[1], sums[2], sums[3]
    pulls, bends = sums[4], sums[5]
    for query in range(len(starts) - 1):
        rows = ranked[starts[query] : starts[query + 1]]
        for place in range(len(rows)):
            hessians[place] = gradients[place] = 0.0
            gain[place], score[place] = gains[rows[place]], margin[rows[place]]
        is_tied, pull, best = score[0] == score[len(rows) - 1], 0.0, best_dcg[query]
        for upper in range(min(_TOP_PLACES, len(rows)) if best > 0 else 0):
            # One loop that vector units can take, and one for the sums, whose order matters.
            own_gain, own_score, own_discount = gain[upper], score[upper], discounts[upper]
            for lower in range(np.uint64(upper + 1), np.uint64(len(rows))):
                sign, lead = math.copysign(1, own_gain - gain[lower]), own_score - score[lower]
                swap = abs(own_gain - gain[lower]) * (own_discount - discounts[lower])
                # Close pairs are those that the next tree can reorder.
                swap /= best * (1.0 if is_tied else 0.01 + lead)
                wrong = 1 / (1 + exp(sign * lead))
                pulls[lower], bends[lower] = sign * swap * wrong, swap * wrong * (1 - wrong)
            hessian, gradient = hessians[upper], gradients[upper]
            for lower in range(np.uint64(upper + 1), np.uint64(len(rows))):
                hessians[lower] += bends[lower]
                gradients[lower] += pulls[lower]
                hessian, gradient = hessian + bends[lower], gradient - pulls[lower]
                pull += 2 * abs(pulls[lower])
            hessians[upper], gradients[upper] = hessian, gradient
        damping = math.log2(1 + pull) / pull if pull > 0 else 1.0  # So no query drowns the rest.
        for place in range(len(rows)):
            pairs[2 * rows[place] + HESSIAN] = max(hessians[place] * damping, _LEAST_HESSIAN)
            pairs[2 * rows[place] + GRADIENT] = gradients[place] * damping
