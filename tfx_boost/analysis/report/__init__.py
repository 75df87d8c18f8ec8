"""The HTML report of a run."""

from tfx_boost.analysis.report.page import ReportContent, write_report

__all__ = ["ReportContent", "write_report"]
