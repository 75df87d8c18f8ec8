"""What `tfx_boost.run` returns, and how a notebook shows it."""

import contextlib
import html
import io

from tfx_boost.pipeline.display import plain_console, show_outcome
from tfx_boost.registry.outcome import Outcome
from tfx_boost.storage.location import locate

_FRAME_STYLE = "width: 100%; height: 720px; border: 0; resize: vertical"


class Result(Outcome, frozen=True):
    """The fields of `tfx-boost run --json`, and the run's `notes`.

    `print` gives what the command prints, and a notebook shows the report.
    """

    def __str__(self) -> str:
        show_outcome(self, plain_console(text := io.StringIO()))
        return text.getvalue().strip()

    def _repr_html_(self) -> str:
        # Notebooks typeset text between dollar signs, except in `pre`.
        summary = f'<pre style="white-space: pre-wrap">{html.escape(self._summary())}</pre>'
        with contextlib.suppress(OSError):  # Later runs may have pruned it.
            if self.report:
                return summary + _framed(locate(self.report).read_text("utf-8"))
        return summary

    def _summary(self) -> str:
        return str(self.model_copy(update={"notes": [], "metrics": {}}))


def _framed(page: str) -> str:
    """The sandbox runs no script, and keeps the page's styles from the notebook's."""
    # Without a base, the page's links to its own sections would open the notebook in the frame.
    page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)
    return (
        f'<iframe sandbox="" title="The run\'s report" style="{_FRAME_STYLE}" '
        f'srcdoc="{html.escape(page)}"></iframe>'
    )
