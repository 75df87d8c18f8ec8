import sys

from tests.support.commands import command
from tfx_boost.storage.partitions import root_of

AS_A_STRANGER = """
import os
from tfx_boost.storage.partitions import root_of

here = os.getcwd()
os.chmod(".", 0)
if os.getuid() == 0:
    os.setuid(54321)
for folder in ("s3://bucket/", "", f"{here}/"):
    print(root_of(f"{folder}data/{{SPAN}}/*.csv").name)
"""


def test_a_root_is_found_from_a_folder_that_cannot_be_entered(tmp_path):
    ran = command(sys.executable, "-c", AS_A_STRANGER, cwd=tmp_path)
    tmp_path.chmod(0o700)
    assert ran.stdout.split() == ["data"] * 3, ran.stderr


def test_a_local_folder_has_no_bearing_on_an_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s3:/bucket/[ab]").mkdir(parents=True)
    assert root_of("s3://bucket/[ab]/*.csv").name == "bucket"
    assert root_of("./s3:/bucket/[ab]/*.csv").name == "[ab]"
