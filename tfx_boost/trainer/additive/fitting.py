"""Fits an additive model with a ridge penalty, by conjugate gradients."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tfx_boost.errors import ConfigError
from tfx_boost.trainer.additive.basis import basis_of
from tfx_boost.trainer.additive.tables import BinIndex
from tfx_boost.trainer.boosting.origin import fitted_targets, origin_of
from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN
from tfx_boost.trainer.losses.loss import Loss
from tfx_boost.trainer.losses.quantiles import typical_weight
from tfx_boost.trainer.preparation.data import TrainingData, monotone_directions
from tfx_boost.trainer.resolved_settings import ResolvedSettings

Floats = NDArray[np.float64]

_WITHOUT_CURVATURE = ("absolute", "quantile", "lambdarank")
_MOST_STEPS = 60
_SETTLED = 1e-5
"""The share of the loss that a step must gain for another to follow."""
_ROUNDING_LOSS = 5e-4
"""The share of the loss that is given up for fewer levels, and so for smaller trees."""
_INTERCEPT = 1000.0
"""So large a function that the penalty does not bear on it."""


@dataclass(frozen=True, eq=False)
class Additive:
    """What it adds to the margins from which boosting would start."""

    index: BinIndex
    tables: Floats
    """Shape (outputs, bins)."""
    shift: Floats
    """Shape (outputs,)."""
    mass: Floats
    """Shape (bins,). The weight of the fitted rows."""
    hessian: Floats
    """Shape (outputs,). That of a fitted row of weight 1, on average."""

    def margins(self) -> Floats:
        return self.index.look_up(self.tables) + self.shift[:, None]


@dataclass(eq=False)
class _Kept:
    index: BinIndex
    fits: dict[object, tuple[Additive, object]] = field(default_factory=dict)
    """Each with its fold, which must live for as long as its id is in the key."""


_KEPT: WeakKeyDictionary[TrainingData, _Kept] = WeakKeyDictionary()


def can_fit_additive(data: TrainingData) -> bool:
    return data.objective.custom is None and data.task.objective not in _WITHOUT_CURVATURE


def fit_additive(
    data: TrainingData, settings: ResolvedSettings, held_out: NDArray[np.bool_] | None = None
) -> Additive:
    """The fit to all rows but those `held_out`. It is kept, as many boosters start from it."""
    if not can_fit_additive(data):
        name = "a custom loss" if data.objective.custom else repr(data.task.objective)
        raise ConfigError(f"additive_start cannot be used with {name}. Leave it out.")
    # By identity: on one worker two folds may look alike, and all must fit or look up together.
    fold = None if held_out is None else id(held_out)
    key = settings.additive_l2, settings.center_bias, str(settings.monotone), fold
    kept = _KEPT.get(data) or _KEPT.setdefault(data, _Kept(BinIndex(data.rows)))
    if key not in kept.fits:
        kept.fits[key] = _fit(data, kept.index, settings, held_out), held_out
    return kept.fits[key][0]


def _fit(
    data: TrainingData, index: BinIndex, settings: ResolvedSettings, held_out: NDArray | None
) -> Additive:
    rows = data.rows
    loss = data.objective.over(fitted_targets(data, held_out))
    origin = np.array(origin_of(data, loss, settings)[1], order="C")
    weight = np.ones(len(rows)) if loss.targets.weight is None else loss.targets.weight
    (mass,), total = index.sums(weight[None]), loss.targets.total()

    blocks = list(map(basis_of, rows.columns, index.by_column(mass)))
    blocks[0] = np.pad(blocks[0], ((0, 0), (0, 1)), constant_values=_INTERCEPT)
    basis = sparse.block_diag(list(map(sparse.csr_matrix, blocks)), "csr")
    descent = _Descent(loss, index, basis, weight)
    prior_weight = settings.additive_l2 * typical_weight(data.targets)
    tables, hessian = descent.run(origin, mass, prior_weight)

    left_over = loss.targets.total(loss.values(origin + index.look_up(tables))) / total
    # Rounding to a step of this size adds a twelfth of its square, for each table.
    steps = np.sqrt(12 * _ROUNDING_LOSS * max(left_over, 0) / hessian / len(blocks) / len(tables))
    directions = monotone_directions(rows.features, data.task, settings)
    shift = np.zeros(len(steps))
    by_column = zip(index.by_column(tables), index.by_column(mass), strict=True)
    for column, (own, own_mass) in enumerate(by_column):
        if direction := directions.get(column):
            own[:, 1:] = direction * _rising(direction * own[:, 1:])
        mean = (own * own_mass).sum(axis=1) / own_mass.sum()
        shift += mean
        own -= mean[:, None]
    if steps.all():
        tables = np.rint(tables / steps[:, None]) * steps[:, None]
    return Additive(index, tables, shift, mass, hessian)


def _rising(curves: Floats) -> Floats:
    """Midway between the least rising curve above, and the greatest one below."""
    below = np.minimum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]
    return (np.maximum.accumulate(curves, axis=1) + below) / 2


class _Descent:
    """It calls no BLAS, whose sums depend on the machine and its threads."""

    def __init__(self, loss: Loss, index: BinIndex, basis: sparse.csr_matrix, weight: Floats):
        self._loss, self._index, self._basis, self._weight = loss, index, basis, weight
        self._transposed, self._total = basis.T.tocsr(), loss.targets.cluster.total

    def run(self, margins: Floats, mass: Floats, prior_weight: float) -> tuple[Floats, Floats]:
        """The tables, and the mean Hessians with them."""
        gradients, hessians = self._derivatives(margins)
        typical = self._mean(hessians)
        penalty = prior_weight * typical
        curvature = typical * (self._transposed.power(2) @ mass)[:, None] + penalty
        least_gain = _SETTLED * self._loss.targets.total(self._loss.values(margins))
        weights = np.zeros(curvature.shape)
        direction, last_slope, last_size = weights, weights, np.inf
        for _ in range(_MOST_STEPS):
            slope = self._transposed @ self._index.sums(gradients).T + penalty * weights
            size = (slope * slope / curvature).sum()
            turn = (size - (slope * last_slope / curvature).sum()) / last_size  # Polak-Ribière's.
            direction = max(turn, 0) * direction - slope / curvature
            if (slope * direction).sum() >= 0:
                direction = -slope / curvature
            last_slope, last_size, fall = slope, size, -(slope * direction).sum()
            if not fall > 0:
                break
            moves = self._index.look_up((self._basis @ direction).T)
            bend = (penalty * direction * direction).sum()
            length = self._length(margins, moves, gradients, hessians, fall, bend)
            weights, margins = weights + length * direction, margins + length * moves
            gradients, hessians = self._derivatives(margins)
            if length * fall < least_gain:
                break
        return np.ascontiguousarray((self._basis @ weights).T), self._mean(hessians)

    def _length(
        self,
        margins: Floats,
        moves: Floats,
        gradients: Floats,
        hessians: Floats,
        fall: float,
        bend: float,
    ) -> float:
        """A Newton step along `moves`, corrected by the curvature that it really meets."""
        furthest = self._loss.targets.cluster.maximum(np.abs(moves) * (self._weight > 0))
        longest = self._loss.max_step / furthest if furthest else np.inf
        length = min(fall / (self._total(hessians * moves * moves) + bend), longest)
        after = self._derivatives(margins + length * moves)[0]
        met = self._total((after - gradients) * moves) / length + bend
        return min(fall / max(met, bend), 2 * length, longest)

    def _derivatives(self, margins: Floats) -> tuple[Floats, Floats]:
        pairs = np.empty((len(margins), 2 * margins.shape[1]), np.float32)
        self._loss.fill_gradients(margins, pairs, 0, margins.shape[1])
        return pairs[:, GRADIENT::2] * self._weight, pairs[:, HESSIAN::2] * self._weight

    def _mean(self, hessians: Floats) -> Floats:
        return np.array(list(map(self._total, hessians))) / self._loss.targets.total()
