"""Metrics of rankings within groups."""

import numpy as np

from tfx_boost.metrics.estimate import Estimate, Floats, Outcomes, ratio, sums


def ndcg(rows: Outcomes, at: int) -> Estimate:
    """The mean over queries of the top `at` rows' discounted gain, as a share of the best.

    The gain is `2 ** label - 1`. Tied rows share their places. A query with no relevant row is
    left out, and a query's weight is the mean of its rows'.
    """
    best = _discounted_gain(rows, rows.label, at)
    counts = best > 0
    share = _discounted_gain(rows, rows.value, at) / np.where(counts, best, 1)
    weight = rows.weight / np.bincount(rows.unit)[rows.unit]
    estimate = ratio(share[rows.unit], counts[rows.unit], weight)
    return Estimate(estimate.value, estimate.influence, np.count_nonzero(counts))


def count_queries_without_relevant_rows(rows: Outcomes) -> int:
    return np.count_nonzero(sums(rows.unit, rows.label > 0) == 0)


def _discounted_gain(rows: Outcomes, score: Floats, at: int) -> Floats:
    order = np.lexsort((-score, rows.unit))
    query, score = rows.unit[order], score[order]
    place = np.arange(len(rows)) - np.searchsorted(query, query)
    discount = (place < at) / np.log2(place + 2)
    tie = np.cumsum(np.r_[False, (query[1:] != query[:-1]) | (score[1:] != score[:-1])])
    shared_discount = sums(tie, discount) / np.bincount(tie)
    return sums(query, (np.exp2(rows.label[order]) - 1) * shared_discount[tie])
