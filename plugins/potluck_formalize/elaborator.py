"""Asks the Lean image what a stranger's proposition means."""

import json
from dataclasses import dataclass, field
from typing import Any

from potluck.errors import InputError
from potluck.sandbox import Limits, Program, Sandboxes

SECONDS = 30
LIMITS = Limits(memory_mb=4096, processes=64, tmp_mb=1, output_mb=512)
"""The Lean plugin's, so that the two share warm processes."""


@dataclass(frozen=True)
class Elaborator:
    sandboxes: Sandboxes
    _headers: dict[str, str] = field(default_factory=dict)
    """Each context's imports, as the image spells them. A warm process serves one set."""

    def statement(self, image: str, context: str, name: str, proposition: str) -> dict[str, Any]:
        """The reply has an `outcome`, and then `canonical` and `printed`, or else a `reason`."""
        request = {
            "op": "statement",
            "name": name,
            "module": "Goal",
            "options": [],
            "milliseconds": SECONDS * 1000,
            "megabytes": 1024,
        }
        parts = [
            text.encode(errors="replace") for text in (json.dumps(request), context, proposition)
        ]

        def ask(header: str) -> dict[str, Any]:
            program = Program(image, ("potluck-lean", "elaborate", header), LIMITS)
            return dict(json.loads(self.sandboxes.call(program, parts, seconds=4 * SECONDS)[0]))

        reply = ask(self._headers.get(context, ""))
        if reply["outcome"] != "elsewhere":
            return reply
        if reply["missing"]:
            missing = ", ".join(reply["missing"])
            raise InputError(f"spec.context imports {missing}, which the image lacks")
        self._headers[context] = reply["header"]
        return ask(reply["header"])
