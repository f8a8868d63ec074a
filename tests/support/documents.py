"""WorkUnit documents for tests, and edits to them."""

import copy
import json
from pathlib import Path

import potluck.workunit

EXAMPLES = Path(potluck.workunit.__file__).parent / "examples"
REMOVE = "<remove>"


def example(name):
    return json.loads((EXAMPLES / f"{name}.json").read_text())


def edited(document, edits):
    """Apply values by path. A list's `-` appends, and REMOVE deletes. A path may be a tuple."""
    document = copy.deepcopy(document)
    for path, value in edits.items():
        *parents, last = path.strip("/").split("/") if isinstance(path, str) else path
        holder = document
        for key in parents:
            holder = holder[int(key) if isinstance(holder, list) else key]
        key = int(last) if isinstance(holder, list) and last != "-" else last
        if value == REMOVE:
            del holder[key]
        elif key == "-":
            holder.append(value)
        else:
            holder[key] = value
    return document


def places(value, path=()):
    """Every place inside a document, with what is there."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key), inner
            yield from places(inner, (*path, key))


def chained_benchmark(folder, size, dependents_first=False):
    """A benchmark whose arms are each one chain. Its contracts are written to `folder`."""
    benchmark, contract = example("synthetic-benchmark"), example("coding")
    ids = [f"unit{n:06}" for n in range(size)][:: -1 if dependents_first else 1]
    observation = benchmark["arms"][0]["observations"][0]
    for arm in benchmark["arms"]:
        arm["units"], arm["observations"] = [], []
        for index, unit_id in enumerate(ids):
            before = ids[index - 1 : index]
            unit = {"id": unit_id, "description": "A step.", "dependencies": before}
            unit |= {"allowed_paths": ["durations.py"], "global_context_required": False}
            if arm["strategy"] == "formal_work_units":
                unit["formal_work_unit_path"] = f"{unit_id}.json"
                requires = [{"work_unit_id": each, "relationship": "requires"} for each in before]
                written = contract | {"id": unit_id, "dependencies": requires}
                (folder / f"{unit_id}.json").write_text(json.dumps(written))
            arm["units"].append(unit)
            attempt = {"unit_id": unit_id, "attempt_id": f"{arm['strategy']}/{unit_id}"}
            arm["observations"].append(observation | attempt)
    return benchmark
