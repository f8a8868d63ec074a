"""A plugin whose candidates spell out their own verdicts, for testing and timing the engine.

A candidate is JSON. It passes if its `answer` is the unit's, and its other fields steer the rest.
"""

import json
import os
import time
from pathlib import Path

from potluck.errors import InputError, SandboxError
from potluck.seam import Candidate, CorpusChange, Outcome, Patch, Plugin, Verdict, WorkUnit


def toy(unit_id, **fields):
    return WorkUnit(**{"id": unit_id, "plugin": "toy", "spec": {"answer": unit_id}, **fields})


class Toy(Plugin):
    name = "toy"
    broken = False

    def generate(self, unit, context):
        return None if context.attempts else Candidate(text=json.dumps(unit.spec))

    def admit(self, unit):
        if "answer" not in unit.spec:
            raise InputError("it has no answer")
        return unit

    def verify(self, unit, candidate):
        if self.broken:
            raise SandboxError("the sandbox is down")
        said = json.loads(candidate.text)
        while said.get("wait_for") and not Path(said["wait_for"]).exists():
            Path(f"{said['wait_for']}.{os.getpid()}").touch()
            time.sleep(0.01)
        if said.get("answer") not in {unit.spec["answer"], *unit.spec.get("also", ())}:
            return Verdict(outcome=said.get("outcome", Outcome.REJECTED), reason="wrong answer")
        if said.get("secret") != unit.hidden.get("secret", said.get("secret")):
            return Verdict(outcome=Outcome.REJECTED, reason="a hidden check failed")
        revision = {k: unit.spec[k] for k in ("revision",) if k in unit.spec}
        children = [
            toy(name + "".join(revision.values()), spec={"answer": name} | revision, statement=name)
            for name in said.get("children", ())
        ]
        return Verdict(
            outcome=Outcome.SPLIT if children else said.get("outcome", Outcome.SOLVED),
            children=children,
            assumes=[*(child.id for child in children), *said.get("assumes", ())],
            **{k: said[k] for k in ("score", "key", "needs_approval", "reason") if k in said},
        )

    def assimilate(self, unit, candidate, verdict):
        said = json.loads(candidate.text)
        return CorpusChange(
            {said.get("file", "answer.json"): candidate.text}, said.get("units", ())
        )


class SmallToy(Toy):
    image = "bubblewrap"


class ThoroughToy(Toy):
    """With the optional hooks too."""

    def audit(self, unit, candidate, verdict):
        return CorpusChange({"audit.txt": f"audited {unit.id}", "answer.json": "undone"})

    def unblock(self, unit, solved):
        if unit.spec.get("conflict"):
            raise InputError("its dependencies conflict")
        known = [json.loads(attempt.candidate.text)["answer"] for _, attempt in solved]
        return unit.model_copy(update={"spec": {**unit.spec, "known": known}})

    def export(self, unit, candidate, evidence):
        return unit.id.encode()

    def patch(self, path, closed, results):
        said = [json.loads(results(unit.id).candidate.text)["answer"] for unit in closed]
        file = path / "answers.txt"
        text = file.read_bytes().decode() + "".join(f"{answer}\r\n" for answer in said)
        return Patch({file: text}, [unit.id for unit in closed])


def install(folder, plugin="ThoroughToy"):
    """Return the variables under which `potluck` finds this plugin."""
    (info := folder / "toy-1.dist-info").mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        f"[potluck.plugins]\ntoy = support.toy_plugin:{plugin}\n"
    )
    return {"PYTHONPATH": f"{folder}{os.pathsep}{Path(__file__).parents[1]}"}
