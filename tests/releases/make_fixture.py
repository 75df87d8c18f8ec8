"""Stores what this release writes, for later ones to open: python -m tests.releases.make_fixture"""

import json
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

import pyarrow as pa

from tests.support.tables import customers, run, save, write_config
from tfx_boost.serving.served_model import ServedModel


def sample_rows():
    return pa.Table.from_pandas(customers(20, seed=9).astype({"joined": str}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save(customers(), folder / "data" / "1.csv")
        config = write_config(folder, explain={"rows": 20})
        for overrides in ([], ["trainer.n_trees=1"], ["trainer.n_trees=21"]):
            run(config, *overrides)
        serving = folder / "out" / "serving"
        margins = {
            version.name: ServedModel.load(version).margins(sample_rows()).tolist()
            for version in serving.iterdir()
        }
        (folder / "margins.json").write_text(json.dumps(margins))
        shutil.rmtree(folder / "out" / "artifacts")
        (folder / "out" / "metadata.db").unlink()
        shutil.make_archive(
            str(Path(__file__).with_name(metadata.version("tfx-boost"))), "xztar", folder
        )
