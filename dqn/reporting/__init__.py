"""A report on many runs: from their folders to a page, figures and tables (docs/report.md)."""
