"""Which git commit a config was read at. It travels with the config, also to Kubeflow's pods."""

import os
import subprocess
from pathlib import Path

from pydantic import BaseModel

_GIT_SECONDS = 10


class Revision(BaseModel, frozen=True):
    commit: str
    uncommitted: bool
    """Whether the file differed from the commit's, or was not in it."""


def revision_of(file: Path) -> Revision | None:
    """None without git, or outside a repository."""
    file = file.resolve()
    if (commit := _git(file.parent, "rev-parse", "--verify", "HEAD")) is None:
        return None
    # By content, as `git status` passes over ignored files and those marked as unchanged.
    committed = _git(file.parent, "rev-parse", "--verify", f"{commit}:./{file.name}")
    is_same = committed and committed == _git(file.parent, "hash-object", "--", file.name)
    return Revision(commit=commit, uncommitted=not is_same)


def _git(folder: Path, *arguments: str) -> str | None:
    # A git hook sets these to its own repository, which need not be the config's.
    environment = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        return subprocess.check_output(
            ["git", *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_GIT_SECONDS,
            text=True,
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return None
