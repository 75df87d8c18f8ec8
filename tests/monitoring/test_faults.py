"""Live rows and names that are odd, but must end in a record that says what it found."""

import numpy as np
import pytest

from tests.support.tables import customers, run, save, write_config
from tfx_boost.components.monitor_run import monitor
from tfx_boost.config.loading import load_config
from tfx_boost.monitoring.quality import of_labelled_rows


def claims(seed):
    rng, rows = np.random.default_rng(seed), customers(seed=seed)[["age", "plan"]]
    years = rng.uniform(0.1, 1, len(rows)).round(3)
    return rows.assign(years=years, claims=rng.poisson(years * rows.age / 10))


def test_an_exposure_that_the_model_refuses_is_broken_data(tmp_path):
    save(claims(0), tmp_path / "data" / "1.csv")
    config = write_config(tmp_path, label="claims", objective="poisson", exposure="years")
    assert run(config).status == "pushed"
    for years in (0, np.nan, np.inf, 1e300, 1e-40):
        rows = claims(1)
        rows.loc[7, "years"] = years
        record = monitor(load_config(config), str(save(rows, tmp_path / "live.csv")))
        assert record.status == "invalid_data", years
        assert ("years", "missing_values") in record.findings


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("the label changed from 'retrieval' to 'eval'", None),
        ("its input 'retrieval rows' is no longer of type text", None),
        (
            "auc cannot be measured on the 3 eval rows",
            "auc cannot be measured on the 3 labelled rows",
        ),
        ("Every eval row has a weight of zero.", "Every labelled row has a weight of zero."),
    ],
)
def test_rewording_leaves_the_names_of_columns_alone(sentence, expected):
    assert of_labelled_rows(sentence) == (expected or sentence)
