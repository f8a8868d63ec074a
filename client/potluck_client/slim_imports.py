"""Imports httpx and structlog without their extras. Import this before either.

Each loads what it finds installed, for a command line, tracebacks and greenlets that the daemon
never uses. That would hold several megabytes for as long as it runs.
"""

import sys
from importlib import import_module

_hidden = {"click", "greenlet", "rich"} - sys.modules.keys()
sys.modules.update(dict.fromkeys(_hidden))  # type: ignore[arg-type]  # None makes an import fail
try:
    import_module("httpx")
    import_module("structlog")
finally:
    for _name in _hidden:
        del sys.modules[_name]
