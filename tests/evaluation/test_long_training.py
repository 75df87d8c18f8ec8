"""What the Trainer learns from every row's label or score, with more rows than it may hold."""

import numpy as np
import pytest

from tests.analysis.models import make_model
from tfx_boost.config.decision import DecisionSettings
from tfx_boost.config.evaluation import AmsSettings
from tfx_boost.evaluation import thinning
from tfx_boost.evaluation.calibration import Margins, fit_calibration
from tfx_boost.evaluation.threshold import choose_threshold
from tfx_boost.export import constant
from tfx_boost.model.batch import Batch


@pytest.mark.parametrize(
    ("objective", "error"),
    [("logistic", 1e-9), ("squared", 1e-9), ("absolute", 2e-3), ("poisson", 1e-3), ("gamma", 1e-3)],
)
def test_the_constant_of_condensed_rows_is_that_of_all(objective, error, monkeypatch):
    rng, n_rows = np.random.default_rng(0), 100_000
    label = (
        rng.lognormal(size=n_rows) if objective != "logistic" else 1.0 * (rng.random(n_rows) < 1e-3)
    )
    offset = rng.normal(size=n_rows) if objective in ("poisson", "gamma") else None
    rows = Batch(np.empty((n_rows, 0)), label, rng.integers(3, size=n_rows) * 1.0, offset)
    batches = [rows.take(it) for it in np.array_split(np.arange(n_rows), 30)]
    ensemble = make_model(objective).ensemble
    exact = constant.constant_margins(batches, ensemble)
    monkeypatch.setattr(constant, "MOST_ROWS", 20_000)
    assert len(constant.condensed(batches)) <= 20_000
    assert constant.constant_margins(batches, ensemble) == pytest.approx(exact, abs=error)


def test_thinned_margins_give_nearly_the_same_threshold_and_calibration(monkeypatch):
    rng, n_rows = np.random.default_rng(0), 400_000
    margin = rng.normal(-8, 2.5, n_rows)
    label = 1.0 * (rng.logistic(size=n_rows) < margin)
    exact = Margins(0.7 * margin[:, None] - 1.5, label, np.ones(n_rows))
    monkeypatch.setattr(thinning, "MOST_ROWS", 45_000)
    thinned = thinning.thin_margins(exact, "logit", np.bincount(label.astype(int)), rng)
    assert len(thinned.label) < 45_000
    assert thinned.label.sum() == label.sum() < 3000
    assert fit_calibration(thinned).scale == pytest.approx(fit_calibration(exact).scale, rel=0.01)
    for rule in ({"min_recall": 0.8}, {"min_precision": 0.3}):
        rows, decision = exact.outcomes(), DecisionSettings(**rule)
        recalls = [
            np.mean(
                rows.value[label == 1] > choose_threshold(it, decision, AmsSettings()).threshold
            )
            for it in (rows, thinned.outcomes())
        ]
        # A precision that is assured on fewer rows is assured with more to spare.
        assert -0.03 < recalls[1] - recalls[0] < 0.005
