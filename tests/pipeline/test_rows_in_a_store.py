"""In a user's own pipeline whose root is a bucket, the rows do not pass through the disk."""

from tfx.types import standard_artifacts

from tests.support.tables import customers, save
from tfx_boost.components import artifact_folders
from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.examples.reading import read_all
from tfx_boost.examples.writing import write_examples


def test_examples_are_written_and_read_in_place(s3, bucket, tmp_path, monkeypatch):
    # This TensorFlow has no file system for s3://, so the small files go up through s3fs.
    monkeypatch.setattr(
        artifact_folders.io_utils, "copy_file", lambda path, uri, **_: s3.put_file(path, uri)
    )
    examples = standard_artifacts.Examples()
    examples.uri = f"{bucket}/ExampleGen/examples/1"
    data = DataSettings(path=str(save(customers(), tmp_path / "rows.csv")))
    with artifact_folders.as_folders({}, {"examples": [examples]}) as (_, outputs):
        write_examples(outputs["examples"], data, SplitSettings(), label="churn")
        assert not list(outputs["examples"].rglob("*.parquet"))
    assert s3.glob(f"{examples.uri}/Split-train/part-*.parquet")
    assert not s3.exists(f"{examples.uri}/parts.txt")
    with artifact_folders.as_folders({"examples": [examples]}, {}) as (inputs, _):
        assert not list(inputs["examples"].rglob("*.parquet"))
        assert sum(map(len, read_all(inputs["examples"]))) == 1500
