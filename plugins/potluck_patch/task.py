"""A patch unit's spec: the contract, and the files that it works on."""

import hashlib
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from pydantic import Field

from potluck.errors import InputError
from potluck.records import validate
from potluck.seam import Record, WorkUnit
from potluck.workunit import DocumentError, WorkContract
from potluck.workunit.shapes import parse
from potluck_patch import diffs, scope

MAX_DIFF_CHARACTERS = 2**20


class Task(Record):
    contract: dict[str, Any]
    """Exactly as it was written, so that its digest holds."""
    files: dict[str, str] = Field(default_factory=dict)
    binaries: dict[str, bytes] = Field(default_factory=dict)
    """Validators may read these. A model cannot see or change them."""
    inherited: tuple[tuple[str, str], ...] = ()
    """The id and diff of each unit before this one, in order. `files` includes their changes."""
    originals: dict[str, str | None] = Field(default_factory=dict)
    """The files that those diffs touch, as they were before any."""

    @classmethod
    def of(cls, unit: WorkUnit) -> Task:
        return validate(cls, unit.spec)

    @cached_property
    def terms(self) -> WorkContract:
        return parse(WorkContract, self.contract, DocumentError)

    def changes(self, diff: str) -> diffs.Changes:
        """What a stranger's diff does. Raises InputError if it is malformed or out of scope."""
        if len(diff) > MAX_DIFF_CHARACTERS:
            raise InputError(f"the change is longer than {MAX_DIFF_CHARACTERS:,} characters")
        for path in diffs.parse(diff):
            if objection := scope.objection(self.terms, path):
                raise InputError(objection)
        changes = diffs.apply(self.files, diff)
        if not changes:
            raise InputError("the change is empty")
        paths = [*changed(self.files, changes), *self.binaries]
        folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents}
        if clashes := (folders & {*paths}) | (changes.keys() & self.binaries.keys()):
            raise InputError(f"{min(clashes)} is a folder or a binary file, and cannot be text too")
        return changes

    def check_inputs(self) -> None:
        for index, each in enumerate(self.terms.inputs):
            path = str(PurePosixPath(each.locator))
            if each.type == "text":
                data = each.locator.encode()
            elif each.type == "directory":
                if not any(scope.matches(file, [path]) for file in [*self.files, *self.binaries]):
                    raise InputError(f"inputs/{index}: the folder {path} has no files")
                continue
            elif path in self.files:
                data = self.files[path].encode()
            else:
                raise InputError(f"inputs/{index}: {path} is missing, or is not UTF-8 text")
            if each.digest not in (None, f"sha256:{hashlib.sha256(data).hexdigest()}"):
                raise InputError(f"inputs/{index}: its content does not have the digest given")

    def after(self, earlier: list[tuple[Task, str]]) -> Task:
        """Start from the approved diffs of the units that this one requires, and of theirs."""
        steps: dict[str, str] = {}
        originals: diffs.Changes = {}
        for task, diff in earlier:
            changes = task.changes(diff)
            steps |= {**dict(task.inherited), task.terms.id: diff}
            originals = (
                {path: task.files.get(path) for path in changes} | task.originals | originals
            )
        merged = dict(originals)
        for name, diff in steps.items():
            try:
                merged |= diffs.apply(merged, diff, may_move=True)
            except InputError as error:
                raise InputError(f"the patch of {name} conflicts with another: {error}") from None
        for path, text in merged.items():
            if self.files.get(path) not in (None, originals[path], text):
                raise InputError(
                    f"{path} was edited apart from the patches that this unit requires"
                )
        return Task(
            contract=self.contract,
            files=changed(self.files, merged),
            binaries=self.binaries,
            inherited=tuple(steps.items()),
            originals=originals,
        )


def changed(files: dict[str, str], changes: diffs.Changes) -> dict[str, str]:
    return {path: text for path, text in (files | changes).items() if text is not None}
