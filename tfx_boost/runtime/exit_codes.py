"""What a process's exit code suggests."""

import signal


def exit_hint(code: int) -> str:
    """A clause to follow the code, or nothing."""
    return ", as when memory runs out" if code == -signal.SIGKILL else ""
