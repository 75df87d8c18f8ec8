"""Parts that a second split has no use for do not stay."""

from tfx_boost.examples.parts import list_parts
from tfx_boost.examples.sides import _remove_parts
from tfx_boost.storage.atomic import write_whole
from tfx_boost.storage.location import locate


def test_parts_are_removed_from_a_stored_folder_with_brackets(bucket):
    root = locate(f"{bucket}/runs[1]")
    for part in (0, 1):
        write_whole(root / "Split-train" / f"part-{part:05}.parquet", b"rows")
    _remove_parts(root, [1])
    assert list(list_parts(root, "train")) == [0]
