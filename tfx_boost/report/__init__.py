"""The HTML report of a run, and that of a check of live rows.

Start at `page.py` or `monitoring.py`. The others turn results into what the templates draw.
"""

from tfx_boost.report.page import ReportContent, write_report

__all__ = ["ReportContent", "write_report"]
