"""Turns every `sorry` of a built project into a unit, or says why not."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from potluck.errors import InputError, LimitError
from potluck.sandbox import Sandboxes
from potluck.seam import Refusal, WorkUnit
from potluck.text import read_text
from potluck_lean.checker import MAX_SOURCE_BYTES, Checker, Reply
from potluck_lean.evidence import compress
from potluck_lean.files import unit_id
from potluck_lean.goal import Goal, GoalSource, Place, printed_layout
from potluck_lean.project.choices import Choices
from potluck_lean.project.lake import Module, Project
from potluck_lean.project.pack import pack

Assumable = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class _Survey:
    file: GoalSource
    header: str
    reply: Reply


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _survey(checker: Checker, module: Module) -> _Survey:
    source = read_text(module.source, MAX_SOURCE_BYTES)
    file = GoalSource(source=source, module=module.name, options=module.options)
    reply, header = checker.on_file("survey", file)
    return _Survey(file, header, reply.require("surveyed"))


def _ids(module: Module, holes: list[dict[str, Any]]) -> list[str]:
    """Made of names and not of positions, so that an id outlives edits to the rest of the file."""
    seen: Counter[str] = Counter()
    ids = []
    for hole in holes:
        name = f"{module.name}.{hole['declaration']}"
        seen[name] += 1
        plain = unit_id(name)
        if plain != name:  # two names may differ only in what was replaced
            plain = f"{plain}-{digest_of(name)[:6]}"
        is_whole = "theorem_end" in hole and seen[name] == 1
        ids.append(unit_id(plain if is_whole else f"{plain}-{seen[name]}"))
    return ids


@dataclass
class _Intake:
    project: Project
    choices: Choices
    checker: Checker
    assumable: dict[str, Assumable] = field(default_factory=dict)
    """What each module adds for those that import it."""

    def units_of(self, module: Module, survey: _Survey) -> Iterator[WorkUnit | Refusal]:
        path = self.project.name_of(module.source)
        holes, owners = survey.reply.fields["holes"], survey.reply.fields["owners"]
        ids = _ids(module, holes)
        imported: Assumable = {}
        for name in sorted(module.imports & self.assumable.keys()):
            imported |= self.assumable[name]
        citable = [*imported, *self.choices.allow_axioms]
        stated = [
            name
            for name, own in owners.items()
            if own and all("stored_end" in holes[i] for i in own)
        ]
        verdicts = iter(self.checker.vet(survey.header, survey.reply.data, citable + stated))
        completed_by: dict[int, list[str]] = {}
        for name in stated:
            completed_by.setdefault(max(owners[name]), []).append(name)
        own = self.assumable[module.name] = {}
        served: set[int] = set()
        sharing = Counter(hole["start"] for hole in holes)
        file_digest = digest_of(survey.file.source)
        for index, hole in enumerate(holes):
            reason = (
                hole.get("reason")
                or _why_not_stated(next(verdicts), {*citable, *own})
                or self.choices.why_not("name", [hole["declaration"]])
                or self.choices.why_not("attribute", hole["attributes"])
            )
            if reason:
                where = f"{path}:{hole['line']} ({hole['declaration']})"
                yield Refusal(where, reason, skipped=True)
                continue
            place = Place(
                **hole, file=path, file_digest=file_digest, shared_by=sharing[hole["start"]]
            )
            yield self._unit(ids[index], survey, hole, place, imported | own)
            served.add(index)
            for name in completed_by.get(index, ()):
                if served.issuperset(owners[name]):
                    own[name] = tuple(ids[i] for i in owners[name])
        for name in (name for name, found in owners.items() if found is None):
            yield Refusal(f"{path} ({name})", "it has a `sorry` with no place in the source", True)

    def _unit(
        self, name: str, survey: _Survey, hole: dict[str, Any], place: Place, assumable: Assumable
    ) -> WorkUnit:
        source = survey.file.source.encode()
        if "lifted" in hole:
            context = source[: hole["context_end"] or hole["command_start"]].decode()
            layout = printed_layout(context, hole["context_end"], hole["lifted"])
        else:
            layout = {"source": source[: hole["theorem_end"]].decode() + "\n"}
        goal = Goal(
            **(survey.file.model_dump(exclude={"assumable", "axioms"}) | hole | layout),
            header=survey.header,
            stored=compress(survey.reply.data[: hole["stored_end"]]),
            assumable=assumable,
            axioms=self.choices.allow_axioms,
            place=place,
        )
        statement = f"-- {place.file}:{hole['line']}\n{goal.text(goal.theorem_start)}"
        if unbound := hole.get("auto_bound"):
            statement += f"-- Lean made variables of these unbound names: {', '.join(unbound)}\n"
        return WorkUnit(
            id=name,
            plugin="lean",
            spec=goal.model_dump(mode="json"),
            statement=statement,
            image=self.checker.image,
        )


def _why_not_stated(vetted: Reply, citable: set[str]) -> str | None:
    if vetted.outcome != "admitted":
        advice = "; to allow it, list it under allow_axioms in potluck.toml"
        return vetted.reason + (advice if "the axiom" in vetted.reason else "")
    for name in vetted.fields["assumed"]:
        if name not in citable:
            return f"the statement depends on `{name}`, whose `sorry` is not served"
    return None


def load_project(sandboxes: Sandboxes, project: Project) -> Iterator[WorkUnit | Refusal]:
    choices = Choices.of(project.root)
    intake = _Intake(project, choices, Checker(sandboxes, pack(project).digest))
    modules, wanted = project.modules(), []
    built = {module.source for module in modules}
    for file in project.sources():
        if file not in built and b"sorry" in file.read_bytes():
            yield Refusal(project.name_of(file), "`lake build` did not build this file", True)
    for module in filter(Module.uses_sorry, modules):
        path = project.name_of(module.source)
        if reason := choices.why_not("path", [path]):
            yield Refusal(path, reason, skipped=True)
        else:
            wanted.append(module)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as workers:
        surveys: dict[Module, Future[_Survey]] = {
            module: workers.submit(_survey, intake.checker, module) for module in wanted
        }
        for module in list(surveys):
            try:
                yield from intake.units_of(module, surveys.pop(module).result())
            except (InputError, LimitError) as error:
                yield Refusal(str(module.source), str(error))
