"""Code changes. Code under test can forge a pass, so the operator has the last word."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from potluck import workunit
from potluck.errors import InputError
from potluck.records import files_under, validate
from potluck.seam import (
    Attempt,
    Candidate,
    Context,
    CorpusChange,
    Outcome,
    Plugin,
    Refusal,
    Verdict,
    WorkUnit,
)
from potluck.workunit import DocumentError, WorkContract
from potluck_patch import prompts, repository, scope, terms
from potluck_patch.search import search
from potluck_patch.task import Task, changed
from potluck_patch.validators import Validators

SEARCH = "one-token repair"


class PatchPlugin(Plugin):
    """Code changes under a WorkUnit v0.2 contract, tested and then approved."""

    name = "patch"
    examples = Path(__file__).parent / "example_repository"

    def _validators(self, unit: WorkUnit, task: Task) -> Validators:
        return Validators(self.sandboxes, task, unit.image or self.image, unit.needs.memory_mb)

    def recognises(self, path: Path) -> bool:
        return any(map(repository.is_document, files_under(path, (".json",))))

    def load(self, path: Path) -> Iterable[WorkUnit | Refusal]:
        if not self.recognises(path):
            yield from super().load(path)
            return
        root = repository.root_for(path)
        for file in filter(repository.is_document, files_under(path, (".json",))):
            try:
                document = workunit.read_json(file)
                if isinstance(document, list) or {"spec", "units"} & {*document}:
                    yield from super().load(file)  # records that hold contracts
                else:
                    yield self._read(document, root)
            except InputError as error:
                yield Refusal(str(file), str(error).removeprefix(f"{file}: "))

    def _read(self, document: dict[str, Any], root: Path) -> WorkUnit:
        document = workunit.unwrap(document) if workunit.is_envelope(document) else document
        contract = _runnable(document)
        task = Task(contract=document, **repository.workspace(contract, root))
        tests = repository.hidden_tests(contract, root)
        unit = WorkUnit(
            id=terms.unit_id(contract.id),
            plugin=self.name,
            spec=task.model_dump(mode="json"),
            hidden={"tests": tests} if tests else {},
        )
        try:
            return self.admit(unit)
        except InputError as error:
            raise InputError(f"{error} (in {root}; POTLUCK_PATCH_ROOT sets the folder)") from None

    def admit(self, unit: WorkUnit) -> WorkUnit:
        task = Task.of(unit)
        contract = _runnable(task.contract)
        tests = unit.hidden.get("tests", {})
        if not isinstance(tests, dict) or not all(type(text) is str for text in tests.values()):
            raise InputError("hidden.tests must give each file's text by its path")
        for path in [*task.files, *task.binaries, *tests]:
            if not scope.is_plain(path):
                raise InputError(f"{path!r} is not a plain relative path")
        if not contract.requires:  # or else an input may be yet to be written
            task.check_inputs()
        prompts.brief(task)
        derived = {
            "tier": self.tier,
            "statement": unit.statement or contract.objective,
            "deps": tuple(map(terms.unit_id, contract.requires)),
            "needs": terms.needs(contract),
        }
        return validate(WorkUnit, dict(unit) | derived)

    def unblock(self, unit: WorkUnit, solved: Sequence[tuple[WorkUnit, Attempt]]) -> WorkUnit:
        task = Task.of(unit)
        earlier = {
            (before := Task.of(each)).terms.id: (before, result.candidate.text)
            for each, result in solved
            if each.plugin == self.name
        }
        if missing := {*task.terms.requires} - earlier.keys():
            raise InputError(f"it requires {min(missing)}, which is not a patch unit here")
        task = task.after([earlier[name] for name in task.terms.requires])
        task.check_inputs()
        prompts.brief(task)
        return unit.model_copy(update={"spec": task.model_dump(mode="json")})

    def generate(self, unit: WorkUnit, context: Context) -> Candidate | None:
        task = Task.of(unit)
        # A lucky one-token change is a poor answer where a model can give a considered one.
        if context.ask:
            reply = context.ask(prompts.SYSTEM, prompts.prompt(task, context))
            return Candidate(text=prompts.diff_from(task, reply))
        if context.seconds > 0 and SEARCH not in context.exhausted and not context.attempts:
            context.exhausted.add(SEARCH)
            if diff := search(self._validators(unit, task), context.seconds):
                return Candidate(text=diff)
        return None

    def verify(self, unit: WorkUnit, candidate: Candidate) -> Verdict:
        task = Task.of(unit)
        try:
            files = changed(task.files, task.changes(candidate.text))
        except InputError as error:
            return Verdict(outcome=Outcome.REJECTED, reason=str(error))
        validators = self._validators(unit, task)
        run = validators.run(files)
        if run.failure:
            return Verdict(outcome=Outcome.REJECTED, reason=run.failure)
        tests = unit.hidden.get("tests")
        passed, total = validators.run_hidden(files, tests) if tests else (0, 0)
        cost = {
            "hidden_tests_passed": passed,
            "hidden_tests_total": total,
            "context_bytes": prompts.size(prompts.brief(task)),
        }
        if tests and not 0 < passed == total:
            reason = f"{passed} of {total} hidden tests passed"
            return Verdict(outcome=Outcome.REJECTED, reason=reason, cost=cost)
        pending = ", ".join(terms.left_to_the_operator(task.terms))
        return Verdict(
            outcome=Outcome.SOLVED,
            reason="validators passed" + (pending and f"; left to the operator: {pending}"),
            evidence=run.log.encode(),
            needs_approval=True,
            cost=cost,
        )

    def assimilate(self, unit: WorkUnit, candidate: Candidate, verdict: Verdict) -> CorpusChange:
        task = Task.of(unit)
        summary = {
            "version": 1,
            "work_unit_id": task.terms.id,
            "work_unit_digest": workunit.digest(task.contract),
            "patch_digest": f"sha256:{hashlib.sha256(candidate.text.encode()).hexdigest()}",
            "apply_after": [name for name, _ in task.inherited],
            "result": "validators passed",
            "left_to_the_operator": terms.left_to_the_operator(task.terms),
        }
        # The validators' output differs from run to run, so the gate could not confirm it as a
        # file. It stays in the verdict.
        return CorpusChange(
            {"change.patch": candidate.text, "summary.json": json.dumps(summary, indent=2) + "\n"}
        )

    def hand_back(self, unit: WorkUnit, results: Callable[[str], Attempt]) -> dict[str, str]:
        return {f"{unit.id}.patch": results(unit.id).candidate.text}


def _runnable(document: object) -> WorkContract:
    contract = workunit.read_contract(document)
    if not isinstance(contract, WorkContract):
        raise InputError("a v0.1 unit does not say that its data is public; only v0.2 units run")
    if problems := list(terms.refusals(contract)):
        raise DocumentError(problems)
    workunit.digest(document)
    return contract
