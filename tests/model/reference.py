"""Slow, plain definitions of the right answers. They share no code with the kernels."""

import itertools
import math

import numpy as np

from tfx_boost.model.ensemble import LEAF


def child(ensemble, node, row):
    value = float(row[ensemble.feature[node]])
    n_categories = ensemble.features[ensemble.feature[node]].n_categories
    if math.isnan(value) or (
        n_categories and not (value.is_integer() and 0 <= value < n_categories)
    ):
        goes_left = ensemble.missing_left[node]
    elif n_categories:
        start, stop = ensemble.category_start[node : node + 2]
        goes_left = value in ensemble.categories[start:stop]
    else:
        goes_left = value <= ensemble.threshold[node]
    return ensemble.left[node] if goes_left else ensemble.right[node]


def expected_margin(ensemble, row, known):
    """The margin when splits on features that are not `known` are averaged by cover."""

    def expected(node):
        if ensemble.feature[node] == LEAF:
            return ensemble.value[node]
        if ensemble.feature[node] in known:
            return expected(child(ensemble, node, row))
        left, right = ensemble.left[node], ensemble.right[node]
        total = ensemble.cover[left] + ensemble.cover[right]
        share = ensemble.cover[left] / total if total else 0.5
        return share * expected(left) + (1 - share) * expected(right)

    margin = ensemble.base_margin.copy()
    for root, output in zip(ensemble.tree_start, ensemble.tree_output, strict=False):
        margin[output : output + ensemble.value.shape[1]] += expected(root)
    return margin


def reference_margins(ensemble, rows):
    everything = set(range(len(ensemble.features)))
    margins = [expected_margin(ensemble, row, everything) for row in rows]
    return np.reshape(margins, (len(rows), ensemble.n_outputs))


def brute_force_shap(ensemble, row):
    """Shapley's formula over all subsets, shape (features, outputs)."""
    n = len(ensemble.features)
    return _shapley(n, _by_subset(n, lambda subset: expected_margin(ensemble, row, subset)))


def brute_force_interactions(ensemble, row):
    """Shapley's interaction index over all subsets, shape (features, features, outputs)."""
    n = len(ensemble.features)
    worth = _by_subset(n, lambda subset: expected_margin(ensemble, row, subset))
    values = np.zeros((n, n, ensemble.n_outputs))
    for subset, neither in worth.items():
        for one, other in itertools.permutations(set(range(n)) - subset, 2):
            joint = worth[subset | {one, other}] - worth[subset | {one}] - worth[subset | {other}]
            values[one, other] += (joint + neither) / (2 * (n - 1) * math.comb(n - 2, len(subset)))
    values[range(n), range(n)] = _shapley(n, worth) - values.sum(axis=1)
    return values


def brute_force_interventional(margins, row, background, player_of_column=None):
    """Shapley's formula over all mixes of `row` and the background, shape (players, outputs)."""
    players = np.arange(len(row)) if player_of_column is None else np.array(player_of_column)

    def mean_margin(subset):
        return margins(np.where(np.isin(players, list(subset)), row, background)).mean(axis=0)

    return _shapley(players.max() + 1, _by_subset(players.max() + 1, mean_margin))


def _by_subset(n, worth):
    return {
        frozenset(subset): worth(subset)
        for size in range(n + 1)
        for subset in itertools.combinations(range(n), size)
    }


def _shapley(n, worth):
    values = np.zeros((n, len(worth[frozenset()])))
    for subset, without in worth.items():
        for player in set(range(n)) - subset:
            weight = 1 / (n * math.comb(n - 1, len(subset)))
            values[player] += weight * (worth[subset | {player}] - without)
    return values
