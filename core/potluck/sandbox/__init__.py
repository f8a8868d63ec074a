"""Runs untrusted code with no network, key, host files or privileges, and within limits."""

from potluck.sandbox.base import Completed, Limits, Program
from potluck.sandbox.pool import Sandboxes

__all__ = ["Completed", "Limits", "Program", "Sandboxes"]
