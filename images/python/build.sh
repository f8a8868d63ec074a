# Compiles Python's library and pytest into $OUT. An image's files carry no times and cannot be
# written, so without this every fresh sandbox would compile each module that it imports.
set -euo pipefail
PYTHONHASHSEED=0 python -B -s -P - <<'PYTHON'
import os, py_compile, sys, sysconfig
from pathlib import Path

UNUSED = {"test", "idlelib", "ensurepip", "tkinter", "turtledemo", "pydoc_data", "lexers"}
USED_LEXERS = {"__init__.py", "_mapping.py", "python.py", "diff.py"}

for source in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
    inside = "/opt/potluck" / source.relative_to(sys.prefix)
    if UNUSED.isdisjoint(inside.parts) or (inside.parent.name == "lexers" and inside.name in USED_LEXERS):
        name = f"{inside.stem}.{sys.implementation.cache_tag}.pyc"
        py_compile.compile(
            source,
            cfile=f"{os.environ['OUT']}{inside.parent}/__pycache__/{name}",
            dfile=str(inside),
            doraise=True,
            invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
        )
PYTHON
