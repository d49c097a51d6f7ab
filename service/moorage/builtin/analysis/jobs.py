"""The functions that the server may ask a parser process to run."""

from moorage.builtin.analysis.file_report import report_file
from moorage.builtin.analysis.project_report import digest_files, report_project

__all__ = ["digest_files", "report_file", "report_project"]
