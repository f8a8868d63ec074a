"""A copy of the patch plugin's example repository, and right answers to its three units."""

import json
import shutil

from potluck_patch.plugin import PatchPlugin
from support.documents import edited

EXAMPLE = PatchPlugin.examples
UNITS = ["diary.touching", "diary.hours", "diary.clashes"]
SPANS = (EXAMPLE / "spans.py").read_text().replace("<=", "<")
DIARY = (EXAMPLE / "diary.py").read_text().replace("end + start", "end - start")
CLASHES = """\
from diary import hours_booked, is_free


def test_clashes():
    assert not any(is_free([(9, 12)], wanted) for wanted in [(8, 10), (10, 11), (11, 13)])
    assert is_free([(9, 12)], (12, 13)) and hours_booked([(9, 12)]) == 3
"""
OVERFITTED = "def overlap(one, other):\n    return one == (9, 11)\n"
"""Passes the tests that a volunteer sees, and not the hidden ones."""


def copy_repository(folder):
    return shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("__pycache__"))


def contract(name="1-touching", edits=None):
    return edited(json.loads((EXAMPLE / f"units/{name}.json").read_text()), edits or {})


def reply(path, text):
    return f"Here is `{path}`:\n\n```python\n{text}```\n"


def right_reply(prompt):
    if prompt.startswith("Spans that"):
        return reply("spans.py", SPANS)
    if prompt.startswith("hours_booked"):
        return reply("diary.py", DIARY)
    return reply("tests/test_clashes.py", CLASHES)
