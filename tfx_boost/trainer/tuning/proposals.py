"""Chooses the next trial. It depends only on the seed and on the trials so far."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import qmc

from tfx_boost.config.tuner import TunerSettings
from tfx_boost.trainer.tuning.learners import Candidate, without_unused
from tfx_boost.trainer.tuning.result import Trial
from tfx_boost.trainer.tuning.space import Values
from tfx_boost.trainer.tuning.surrogate import Surrogate

_POINTS = 400
_SLOWDOWN, _LEAST_TRIALS_TO_SLOW = 3, 10


def propose(
    candidates: Sequence[Candidate], trials: Sequence[Trial], tuner: TunerSettings
) -> Values | None:
    """Settings that have not been tried, or None if there are no more."""
    may_slow = len(trials) + 1 == tuner.trials and tuner.trials >= _LEAST_TRIALS_TO_SLOW
    if may_slow and (slower := _best_but_slower(candidates, trials)):
        return slower
    rng = np.random.default_rng([tuner.seed, len(trials)])
    best_score = min((trial.score for trial in trials if trial.score is not None), default=np.inf)
    offers = []
    # The candidate with the fewest trials first, so that they take turns.
    for candidate in sorted(candidates, key=lambda it: len(trials_of(it, trials))):
        own, width = trials_of(candidate, trials), candidate.space.width
        n_first = max(3, min(width + 2, tuner.trials // (3 * len(candidates))))
        best = best_of(own)
        points = rng.random((_POINTS, width))
        if tuner.method == "random" or len(own) < n_first or best is None:
            if tuner.method == "bayesian":
                spread = qmc.LatinHypercube(width, seed=tuner.seed).random(n_first)
                points = np.vstack([spread[len(own) :], points])
            if untried := _untried(candidate, trials, points):
                return untried[0]
            continue

        # Only settings that can really be tried are rated, so rounding never leads to a repeat.
        surrogate = Surrogate(candidate.space, own)
        centre = candidate.space.point(best.settings)
        for reach in (0.25, 0.1):
            near = centre + rng.normal(0, reach, (_POINTS, width))
            points = np.vstack([points, near.clip(0, 1)])
            if not (untried := _untried(candidate, trials, points)):
                break
            points = np.array([candidate.space.point(values) for values in untried])
            gains = surrogate.expected_improvement(points, best_score)
            offers.append((gains.max(), untried[gains.argmax()]))
            centre, points = points[gains.argmax()], points[:0]
    return max(offers, key=lambda offer: offer[0])[1] if offers else None


def trials_of(candidate: Candidate, trials: Sequence[Trial]) -> list[Trial]:
    """Those that lie in the candidate's space, which the first trial need not."""
    own = [trial for trial in trials if candidate.owns(trial.settings)]
    return [trial for trial in own if candidate.space.holds(trial.settings)]


def best_of(trials: Sequence[Trial]) -> Trial | None:
    scored = [trial for trial in trials if trial.score is not None]
    return min(scored, key=lambda trial: trial.score or 0, default=None)


def _best_but_slower(candidates: Sequence[Candidate], trials: Sequence[Trial]) -> Values | None:
    """The best trial of the usual boosting space, at a rate too slow to search at."""
    usual = [it for it in candidates if it.has_usual_space and it.base.learner == "boosting"]
    if best := best_of([trial for it in usual for trial in trials_of(it, trials)]):
        rate = round(best.settings["learning_rate"] / _SLOWDOWN, 4)
        slower = best.settings | {"learning_rate": rate}
        return None if any(trial.settings == slower for trial in trials) else slower
    return None


def _untried(candidate: Candidate, trials: Sequence[Trial], points: NDArray) -> list[Values]:
    """The settings at `points` that are new or, failing those, any others that are."""
    tried = {_identity(trial.settings) for trial in trials if candidate.owns(trial.settings)}
    space = candidate.space
    for source in (map(space.values, points), space.grid(len(tried) + 1)):
        labelled = (candidate.label | values for values in source)
        if new := [values for values in labelled if _identity(values) not in tried]:
            return new
    return []


def _identity(values: Values) -> frozenset:
    return frozenset(without_unused(values).items())
