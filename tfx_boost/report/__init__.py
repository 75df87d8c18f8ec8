"""The HTML report of a run.

Start at `page.py`. The other modules turn results into what the templates draw.
"""

from tfx_boost.report.page import ReportContent, write_report

__all__ = ["ReportContent", "write_report"]
