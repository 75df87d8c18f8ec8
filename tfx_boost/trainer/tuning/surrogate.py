"""A Gaussian process of the loss over one candidate's search space."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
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
        scores = np.array([trial.score for trial in trials], float)
        least, middle = np.nanmin(scores), np.nanmedian(scores)
        # Asking for a real gain keeps the search from polishing one spot.
        self._space, self._least_gain = space, _LEAST_GAIN * (middle - least)
        # A few hopeless or failed trials would otherwise take all of the process's attention.
        cap = middle + 2 * (middle - least) if middle > least else np.nanmax(scores)
        # With a length for each dimension, a setting that matters little is seen to.
        kernel = Matern(np.ones(space.width), length_scale_bounds=(0.3, 5.0), nu=2.5)
        self._process = GaussianProcessRegressor(kernel, alpha=_NOISE, normalize_y=True)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # A length may reach its bound, which is no fault.
            self._process.fit([space.point(it.settings) for it in trials], np.fmin(scores, cap))

    def expected_improvement(self, points: NDArray, best_score: float) -> NDArray[np.float64]:
        mean, std = self._process.predict(points, return_std=True)
        gain, std = best_score - mean - self._least_gain, std.clip(min=1e-300)
        return gain * norm.cdf(gain / std) + std * norm.pdf(gain / std)

    def slices(self, best: Trial) -> list[LossSlice]:
        """One for each number, the one that moves the loss most first."""
        found, places = [], np.linspace(0, 1, _SLICE_POINTS)
        for name, axis in self._space.axes.items():
            if isinstance(axis, Interval):
                values = sorted({axis.value(place) for place in places[:, None]})
                points = [self._space.point(best.settings | {name: value}) for value in values]
                mean, std = map(list, self._process.predict(points, return_std=True))
                found.append(
                    LossSlice(parameter=name, log_scale=axis.log, values=values, mean=mean, std=std)
                )
        return sorted(found, key=lambda one: -np.ptp(one.mean))
