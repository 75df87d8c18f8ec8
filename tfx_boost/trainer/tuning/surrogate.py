"""A Gaussian process of the loss over one candidate's search space."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from bayes_opt import BayesianOptimization
from bayes_opt.acquisition import ExpectedImprovement
from numpy.typing import NDArray
from sklearn.gaussian_process.kernels import Matern

from tfx_boost.trainer.tuning.result import LossSlice, Trial
from tfx_boost.trainer.tuning.space import Interval, SearchSpace

_NOISE = 0.02
"""As a share of the scores' variance. Sampling and early stopping make a score rough."""
_LEAST_GAIN = 0.05
"""As a share of the gap between the median score and the best."""
_SLICE_POINTS = 41


class Surrogate:
    def __init__(self, space: SearchSpace, trials: Sequence[Trial]) -> None:
        """`trials` lie in the space, and one at least has a score."""
        self._space, self._sides = space, [f"x{side}" for side in range(space.width)]
        scores = np.array([trial.score for trial in trials], float)
        least, middle = np.nanmin(scores), np.nanmedian(scores)
        # Asking for a real gain keeps the search from polishing one spot.
        self._acquisition: Any = ExpectedImprovement(xi=_LEAST_GAIN * (middle - least))
        self._optimizer: Any = BayesianOptimization(
            f=None,
            pbounds=dict.fromkeys(self._sides, (0.0, 1.0)),
            acquisition_function=self._acquisition,
            random_state=0,
            verbose=0,
        )
        # With a length for each side, a setting that matters little is seen to.
        kernel = Matern(np.ones(space.width), length_scale_bounds=(0.3, 5.0), nu=2.5)
        self._optimizer.set_gp_params(kernel=kernel, alpha=_NOISE, n_restarts_optimizer=0)

        # A few hopeless or failed trials would otherwise take all of the process's attention.
        cap = middle + 2 * (middle - least) if middle > least else np.nanmax(scores)
        for trial, score in zip(trials, np.fmin(scores, cap), strict=True):
            self._optimizer.register(space.point(trial.settings), -score)
        self._predict(np.zeros((1, space.width)), fit=True)

    def expected_improvement(self, points: NDArray, best_score: float) -> NDArray[np.float64]:
        self._acquisition.y_max = -best_score
        mean, std = self._predict(points)
        return self._acquisition.base_acq(-mean, std.clip(min=1e-300))

    def slices(self, best: Trial) -> list[LossSlice]:
        """One for each number, the one that moves the loss most first."""
        found, places = [], np.linspace(0, 1, _SLICE_POINTS)
        for name, axis in self._space.axes.items():
            if isinstance(axis, Interval):
                values = sorted({axis.value(place) for place in places[:, None]})
                points = [self._space.point(best.settings | {name: value}) for value in values]
                mean, std = (part.tolist() for part in self._predict(np.array(points)))
                found.append(
                    LossSlice(parameter=name, log_scale=axis.log, values=values, mean=mean, std=std)
                )
        return sorted(found, key=lambda profile: -np.ptp(profile.mean))

    def _predict(self, points: NDArray, fit: bool = False) -> tuple[NDArray, NDArray]:
        named = [dict(zip(self._sides, point, strict=True)) for point in points]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # A length may reach its bound, which is no fault.
            mean, std = self._optimizer.predict(named, return_std=True, fit_gp=fit)
        return -np.atleast_1d(mean), np.atleast_1d(std)
