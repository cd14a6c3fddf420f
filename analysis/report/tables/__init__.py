"""The report's tables, and the summary for the terminal. Importing this loads no plotting library."""

from analysis.report.tables.scores import summary

__all__ = ["summary"]
