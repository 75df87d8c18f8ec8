import sys

from tests.support.commands import command

AS_A_STRANGER = """
import os
from tfx_boost.kubeflow.step import leave_closed_folder
from tfx_boost.storage.partitions import root_of

os.chmod(".", 0)
if os.getuid() == 0:
    os.setuid(54321)
leave_closed_folder()
print(root_of("s3://bucket/data/*.csv").name)
"""


def test_a_step_starts_under_a_user_who_cannot_enter_its_folder(tmp_path):
    ran = command(sys.executable, "-c", AS_A_STRANGER, cwd=tmp_path)
    tmp_path.chmod(0o700)
    assert ran.stdout == "data\n", ran.stderr
