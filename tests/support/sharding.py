"""Tiny shards, workers that take them in any order, and all that ExampleGen leaves."""

import contextlib
import pickle
import random
import tempfile
from pathlib import Path
from unittest import mock

import pyarrow as pa

from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.errors import TfxBoostError
from tfx_boost.examples import staging
from tfx_boost.examples.info import SPLITS
from tfx_boost.examples.reading import read_as_written, read_split
from tfx_boost.examples.writing import write_examples
from tfx_boost.readers import dividing
from tfx_boost.sharding import workers
from tfx_boost.sharding.job import run_shard

SHUFFLED = ["--runner=shuffled"]


@contextlib.contextmanager
def tiny_shards(n_bytes, n_rows=100):
    with (
        mock.patch.object(dividing, "SHARD_BYTES", n_bytes),
        mock.patch.object(staging, "SHARD_BATCHES", n_rows / staging.batch_rows(1)),
    ):
        yield


@contextlib.contextmanager
def shuffling_runner(seed=0):
    """Takes Beam's place, and runs some shards twice. Yields each pipeline's function and size."""
    rng, pipelines = random.Random(seed), []

    def finish(job, _):
        function, shards = pickle.loads((job.folder / "work").read_bytes())
        pipelines.append((getattr(function, "func", function).__name__, len(shards)))
        indices = [*range(len(shards)), rng.randrange(len(shards))]
        for index in rng.sample(indices, len(indices)):
            run_shard(index, str(job.folder))

    with mock.patch.object(workers, "_finish", finish):
        yield pipelines


class Outcome:
    """The Examples of `data`, or the error."""

    def __init__(self, folder, data, split=None, beam_args=(), label="y", previous=None):
        self.uri, self.info, self.error = Path(tempfile.mkdtemp(dir=folder)), None, None
        earlier = (
            {"previous": previous.info, "previous_hashes": previous.uri / "rows"}
            if previous
            else {}
        )
        try:
            self.info = write_examples(
                self.uri,
                DataSettings(**data),
                SplitSettings(**split or {}),
                label=label,
                beam_args=beam_args,
                **earlier,
            )
        except TfxBoostError as error:
            self.error = str(error)

    def rows(self, split, parts=None):
        tables = list(read_split(self.uri, split, parts=parts))
        return pa.concat_tables(tables).to_pydict() if tables else {}

    @property
    def content(self):
        """What does not depend on the size of the shards."""
        if self.error:
            return self.error
        return {
            "info": self.info.model_dump(exclude={"spans": {"__all__": {"parts"}}}),
            "rows": [self.rows(split) for split in SPLITS],
            "spans": [self.rows(split, it.parts) for split in SPLITS for it in self.info.spans],
            "as_written": read_as_written(self.uri).slice(0, 1).to_pydict(),
        }

    @property
    def files(self):
        paths = (path for path in self.uri.rglob("*") if path.is_file())
        return self.error or {str(path.relative_to(self.uri)): path.read_bytes() for path in paths}


def read_three_ways(folder, data, n_bytes, seed=0, **options):
    """Checks that shards in any order give the files of a loop, and the rows of undivided files."""
    undivided = Outcome(folder, data, **options)
    with tiny_shards(n_bytes), shuffling_runner(seed):
        looped, shuffled = (Outcome(folder, data, beam_args=it, **options) for it in ([], SHUFFLED))
    assert shuffled.files == looped.files
    assert looped.content == undivided.content
    return undivided
