"""A small table with every type of column, and pipeline runs on it in this process."""

import contextlib
import os
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import yaml

from tfx_boost.components.events import Listener
from tfx_boost.config.loading import load_config
from tfx_boost.export.probe import answer
from tfx_boost.pipeline.local import run_locally

REPOSITORY = Path(__file__).parents[2]
QUICK = {"n_trees": 20, "max_depth": 3, "learning_rate": 0.3}


def customers(n_rows=1500, seed=0, plans=("basic", "plus", "pro")):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n_rows),
            "monthly spend (€)": rng.gamma(2, 30, n_rows).round(2),
            "plan": rng.choice(plans, n_rows),
            "joined": np.datetime64("2020-01-01") + rng.integers(0, 900, n_rows),
        }
    )
    margin = (table.age - 45) / 8 + 2 * (table.plan == "pro") - table["monthly spend (€)"] / 60
    table["churn"] = np.where(rng.logistic(size=n_rows) < margin, "yes", "no")
    table.loc[rng.random(n_rows) < 0.05, "monthly spend (€)"] = np.nan
    return table


def undated(*arguments, **options):
    """For runs in which dates play no part. Exporting their parser is a third of a small run."""
    return customers(*arguments, **options).drop(columns="joined")


def save(table, path):
    """Dated a minute back, so that no run waits for the file to settle."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False)
    os.utime(path, (time.time() - 60,) * 2)
    return path


def write_config(folder, **settings):
    defaults = {"data": {"path": "data"}, "label": "churn", "trainer": QUICK, "output": "out"}
    path = folder / "churn.yaml"
    path.write_text(yaml.safe_dump(defaults | settings))
    return path


class ProbeInThisProcess(contextlib.nullcontext):
    def __init__(self, *_, **__):
        super().__init__(self)

    def talking(self):
        return self

    def send_bytes(self, message):
        self.response = answer(message)

    def recv_bytes(self):
        return self.response

    def close(self):
        pass


def checking_exports_in_this_process():
    """Saves an import of TensorFlow for each run. The commands' tests use the fresh process."""
    return mock.patch("tfx_boost.export.fresh_process.FreshProcess", ProbeInThisProcess)


def run(config_file, *overrides):
    with checking_exports_in_this_process():
        return run_locally(load_config(config_file, overrides), Listener(), owns_process=True)
