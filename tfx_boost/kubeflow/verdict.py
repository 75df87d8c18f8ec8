"""The last step, which fails if the run was refused or the monitor raised an alarm.

Kubeflow keeps no outputs of a failed step, so the step that writes the report must succeed.
"""

import json
import sys
from pathlib import Path

from tfx_boost.runtime.terminal import filter_standard_streams


def write_verdict(path: Path, exit_code: int, message: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"exit_code": exit_code, "message": message}), "utf-8")


if __name__ == "__main__":
    filter_standard_streams()
    verdict = json.loads(Path(sys.argv[1]).read_bytes())
    print(verdict["message"])
    sys.exit(verdict["exit_code"])
