"""Imports httpx and structlog without Rich. Import this before either.

Each loads Rich if it can, for a command line and for tracebacks that the daemon never uses. That
would hold several megabytes for as long as it runs.
"""

import sys
from importlib import import_module

if "rich" not in sys.modules:
    sys.modules["rich"] = None  # type: ignore[assignment]  # which makes importing it fail
    try:
        import_module("httpx")
        import_module("structlog")
    finally:
        del sys.modules["rich"]
