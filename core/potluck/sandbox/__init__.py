"""Runs untrusted code with no network, key, host files or privileges, and within limits."""

from potluck.sandbox.base import Completed, Limits, Program
from potluck.sandbox.pool import Sandboxes
from potluck.sandbox.python import Python

__all__ = ["Completed", "Limits", "Program", "Python", "Sandboxes"]
