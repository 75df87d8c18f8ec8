"""Who did something, on which host, and at which commit of the config."""

import getpass
import os
import socket

from pydantic import BaseModel

from tfx_boost.config.pipeline import Config
from tfx_boost.config.project import Project


class Actor(BaseModel, frozen=True):
    """As the process sees itself. Nothing here is authenticated."""

    user: str
    host: str
    commit: str | None = None
    uncommitted: bool = False
    """Whether the config differed from that commit's."""

    def __str__(self) -> str:
        at = f" at commit {self.commit[:10]}" if self.commit else ""
        changes = " with uncommitted changes" if self.uncommitted else ""
        return f"{self.user} on {self.host}{at}{changes}"


def current_actor(config: Config | Project | None = None) -> Actor:
    revision = config.revision.model_dump() if config and config.revision else {}
    return Actor(user=storable(_user()), host=storable(socket.gethostname()), **revision)


def storable(text: str) -> str:
    """Arguments and variables may hold bytes that are not UTF-8, which JSON cannot."""
    return text.encode(errors="backslashreplace").decode()


def _user() -> str:
    try:
        return os.environ.get("TFX_BOOST_USER") or os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return f"uid {os.getuid()}"
