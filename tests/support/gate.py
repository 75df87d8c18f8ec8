"""Months of rows, and the data gate's verdict on them."""

import numpy as np
import pandas as pd

from tests.support.frames import Run
from tfx_boost.config.validation import ValidationSettings
from tfx_boost.validation.gate import ServingData, validate
from tfx_boost.validation.schema import write_schema
from tfx_boost.validation.statistics import write_statistics


def month(number, n_rows=2000):
    rng = np.random.default_rng(number)
    days = rng.integers(0, 28, n_rows) + 28 * number
    return pd.DataFrame(
        {
            "month": number,
            "period": f"2024-{number:02}",
            "day_count": days,
            "at": np.datetime64("2024-01-01") + days,
            "order": [f"{number}/{row}x" for row in range(n_rows)],
            "miles": rng.lognormal(6, 0.6, n_rows).round(),
            "delay": (rng.pareto(2, n_rows) * 20 - 8).round(),
            "celsius": rng.normal(15, 5, n_rows).round(1),
            "gain": np.where(rng.random(n_rows) < 0.03, rng.integers(500, 9000, n_rows), 0),
            "carrier": rng.choice(["AA", "B6", "DL", "UA"], n_rows),
            "plane": [f"N{code}" for code in rng.integers(0, 300, n_rows)],
            "y": rng.choice(["late", "early"], n_rows),
            "rain": rng.normal(3, 8, n_rows).clip(0).round(1),
        }
    )


def some(frame, column, share, value):
    chosen = np.random.default_rng(0).random(len(frame)) < share
    return frame.assign(**{column: frame[column].where(~chosen, value)})


class Gate(Run):
    def __init__(
        self,
        folder,
        frames,
        previous=None,
        evaluation=None,
        accepted=(),
        categories=(),
        random=True,
        **settings,
    ):
        random = previous.info.recipe.method == "row" if previous else random
        super().__init__(folder, frames, previous, evaluation, random=random)
        settings = ValidationSettings(**settings)
        self.statistics, self.schema = self.uri / "statistics", self.uri / "schema"
        write_statistics(self.uri, self.statistics, categories=categories)
        write_schema(self.statistics, self.schema, settings)
        self.verdict = validate(
            *(self.uri, self.statistics, self.schema, self.uri / "anomalies", settings),
            label="y",
            baseline=previous and ServingData(previous.info, previous.statistics),
            accepted=accepted,
            screened=[name for name in self.info.types if name != "y"],
        )
        self.found = {(f.column, f.kind) for f in self.verdict.findings}
        self.stops = {(f.column, f.kind) for f in self.verdict.findings if f.stops}
        assert self.verdict.stop == bool(self.stops)


def with_april(folder, spring, april, **settings):
    """The new span is a quarter of the window, or less."""
    frames = {f"{n}.csv": month(n) for n in (1, 2, 3)} | {"4.csv": april}
    return Gate(folder, frames, spring, **settings)
