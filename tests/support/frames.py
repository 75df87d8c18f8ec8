"""Tables with an id, to follow rows through a split."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.examples.fetching import Fetched
from tfx_boost.examples.reading import read_split
from tfx_boost.examples.writing import write_examples
from tfx_boost.readers.data_file import as_data_file


def people(n_rows, seed=0):
    """Each seed gives other rows and other ids."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(n_rows) + 1_000_000 * seed,
            "age": rng.integers(18, 90, n_rows),
            "income": rng.lognormal(10, 0.5, n_rows).round(2),
            "city": rng.choice(["Oslo", "Lima", "Pune", "Kyiv"], n_rows),
            "day": np.datetime64("2024-01-01") + 100 * seed + rng.integers(0, 100, n_rows),
            "y": rng.choice(["no", "yes"], n_rows),
        }
    )


class Run:
    """Writes frames as CSV files, by name, and those as Examples.

    The split is random, unless it names columns or has `random=False`.
    """

    def __init__(self, folder, frames, previous=None, evaluation=None, data=None, **split):
        split = {"random": not split.keys() & {"key", "time"}} | split
        frames = frames if isinstance(frames, dict) else {"all.csv": frames}
        for name, frame in frames.items():
            (folder / name).parent.mkdir(exist_ok=True)
            frame.to_csv(folder / name, index=False)
        data = dict(data or {})
        if evaluation is not None:
            evaluation.to_csv(folder / "test.csv", index=False)
            data["eval_path"] = str(folder / "test.csv")
        self.uri = Path(tempfile.mkdtemp(dir=folder))
        self.info = write_examples(
            self.uri,
            DataSettings(path=str(folder), **data),
            SplitSettings(**split),
            label="y",
            previous=previous and previous.info,
            rows=Fetched(
                [as_data_file(folder / name) for name in frames],
                [] if evaluation is None else [as_data_file(folder / "test.csv")],
            ),
        )

    def table(self, split):
        return pa.concat_tables(read_split(self.uri, split))

    def frame(self, split):
        return self.table(split).to_pandas()

    def ids(self, split):
        return set(self.frame(split).id)
