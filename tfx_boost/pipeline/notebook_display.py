"""A run's progress in a notebook, as one block of plain text that is kept up to date."""

import io
import sys
import time

from tfx_boost.pipeline.display import ProgressDisplay

_SECONDS_BETWEEN_UPDATES = 0.25


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class NotebookDisplay(ProgressDisplay):
    """A notebook is no terminal, and would get nothing from a step until it has finished."""

    def __init__(self) -> None:
        from IPython.display import display

        self._finished, self._shown_at = io.StringIO(), 0.0
        super().__init__(self._finished)
        self._block = display({"text/plain": ""}, raw=True, display_id=True)

    def __enter__(self) -> "NotebookDisplay":
        return self

    def __exit__(self, *_: object) -> None:
        self._show("")

    def started(self, step: str) -> None:
        super().started(step)
        self._show(f"{step} ...")

    def progressed(self, done: int, total: int) -> None:
        super().progressed(done, total)
        if time.monotonic() - self._shown_at > _SECONDS_BETWEEN_UPDATES:
            self._show(f"{self._step} ... {done:,} of {total:,}")

    def _show(self, current: str) -> None:
        self._shown_at = time.monotonic()
        self._block.update({"text/plain": self._finished.getvalue() + current}, raw=True)
