"""Re-checks a corpus from nothing but its files, and fails closed."""

from potluck_server.gate.checks import Checked, Options
from potluck_server.gate.run import Report, check_corpus

__all__ = ["Checked", "Options", "Report", "check_corpus"]
