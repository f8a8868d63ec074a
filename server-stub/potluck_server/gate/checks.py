"""Everything that the gate asks of one unit."""

import hashlib
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from potluck.errors import InfrastructureError, InputError
from potluck.plugins import Plugins
from potluck.seam import Attempt, Tier, Verdict, WorkUnit
from potluck_server import intake, stored, tasks
from potluck_server.changes import Change, confine
from potluck_server.snapshot import StoredResult, StoredUnit
from potluck_server.stored import ResultState
from potluck_server.tiers import Replayed

KERNEL_SECONDS = 3600


@dataclass(frozen=True)
class Options:
    rebuild: bool = False
    since: str | None = None
    allow_edits: bool = False
    kernel: Sequence[str] = ()
    jobs: int = 2


@dataclass
class Checked:
    id: str
    stored: StoredUnit | None = None
    failures: list[str] = field(default_factory=list)
    error: str | None = None
    """Why it could not be checked, which is no verdict on it."""
    unchanged: bool = False
    """Since the base revision, so it is taken as it is."""
    seconds: float = 0
    unit: WorkUnit | None = None
    """With its dependencies folded in."""
    replays: dict[str, Replayed] = field(default_factory=dict)
    audit: Change | None = None
    exported: bool = False

    @property
    def passed(self) -> bool:
        return not self.failures and not self.error

    @property
    def result(self) -> Attempt | None:
        """The standing result, if it passed."""
        standing = self.stored and self.stored.standing
        if not (standing and self.passed and standing.record.lease in self.replays):
            return None
        verdict = self.replays[standing.record.lease].verdict
        return Attempt(standing.record.candidate, stored.with_evidence(verdict, standing.evidence))


def readmit(plugins: Plugins, unit: WorkUnit) -> None:
    again = intake.normal(plugins.get(unit.plugin).admit(unit))
    if again != unit:
        raise InputError("admitting it again gives a different unit")


def _claims(verdict: Verdict) -> dict[str, object]:
    names = {"outcome", "score", "key", "assumes", "needs_approval"}
    children = [intake.public(child).model_dump(mode="json") for child in verdict.children]
    return verdict.model_dump(mode="json", include=names) | {"children": children}


def _replay(plugins: Plugins, unit: WorkUnit, result: StoredResult, partial: bool) -> Replayed:
    record = result.record
    verdict = plugins.replay(unit, record.candidate, result.evidence)
    if not verdict.accepted:
        raise InputError(f"its {record.state} result fails ({verdict.outcome}): {verdict.reason}")
    found, recorded = _claims(verdict), _claims(record.verdict)
    if differing := [name for name in found if found[name] != recorded[name]]:
        raise InputError(f"its {record.state} result replays with another {differing[0]}")
    # Telemetry cannot be reproduced, and nor can a reason that tells of hidden checks.
    kept = {"cost", "image", "reason"} if partial else {"cost", "image"}
    verdict = verdict.model_copy(update={name: getattr(record.verdict, name) for name in kept})
    return tasks.assimilate(plugins, unit, record.candidate, result.evidence, verdict)


def _check_tier(unit: WorkUnit, results: Sequence[StoredResult]) -> None:
    """The recorded verdicts have been seen to match their replays."""
    *others, best = (result.record for result in results)
    if (best.verdict.needs_approval or unit.tier is Tier.CONSENSUS) and not best.approved:
        raise InputError("its result was merged without approval or a quorum")
    if unit.tier is Tier.SCORED and best.verdict.outcome != "disproved":
        if (score := best.verdict.score) is None:
            raise InputError("its result has no score")
        if any((other.verdict.score or 0) >= score for other in others):
            raise InputError("an earlier result scores as well as the standing one")
    if unit.tier is Tier.CONSENSUS:
        if len({record.volunteer for record in (best, *others)}) <= len(others):
            raise InputError("one volunteer voted twice")
        if any((o.verdict.key == best.verdict.key) != (o.state == "agreed") for o in others):
            raise InputError("its votes are not counted as their answers say")


def _check_files(found: StoredUnit, change: Change, audited: dict[str, str]) -> None:
    expected = {name: hashlib.sha256(data).hexdigest() for name, data in change.files.items()}
    expected = audited | expected
    actual = {name: hashlib.sha256(data).hexdigest() for name, data in found.files.items()}
    if wrong := [
        name for name in sorted({*expected, *actual}) if expected.get(name) != actual.get(name)
    ]:
        raise InputError(f"files/{wrong[0]} is not what its result gives")


def _second_kernel(command: Sequence[str], data: bytes) -> None:
    with tempfile.TemporaryDirectory(prefix="potluck-") as folder:
        file = Path(folder, "export")
        file.write_bytes(data)
        words = command if any("{}" in word for word in command) else [*command, "{}"]
        try:
            done = subprocess.run(
                [word.replace("{}", str(file)) for word in words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=KERNEL_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise InfrastructureError(f"the second kernel did not run: {error}") from None
    if done.returncode:
        said = (done.stdout + done.stderr)[-1000:].decode(errors="replace").strip()
        raise InputError(f"the second kernel refuses it (exit code {done.returncode}): {said}")


def check_results(plugins: Plugins, checked: Checked, options: Options) -> None:
    """Raises InputError at the first thing that is wrong."""
    found, unit = checked.stored, checked.unit
    assert found and unit
    for result in found.results:
        lease, partial = result.record.lease, found.record.hidden_digest is not None
        if checked.unchanged:
            checked.replays[lease] = Replayed(result.record.verdict)
        else:
            checked.replays[lease] = _replay(plugins, unit, result, partial)
    if checked.unchanged:
        return
    standing, attempt = found.standing, checked.result
    if standing is None or attempt is None:
        if any(r.record.state in (ResultState.AGREED, ResultState.OUTVOTED) for r in found.results):
            raise InputError("it shows votes, and no result")
        return
    _check_tier(unit, found.results)
    change = checked.replays[standing.record.lease].change or Change()
    _check_files(found, change, standing.record.audited or {})
    plugin = plugins.get(unit.plugin)
    if options.rebuild:
        checked.audit = confine(plugin.audit(unit, attempt.candidate, attempt.verdict), change)
        for name in standing.record.audited or ():
            if checked.audit.files.get(name) != found.files[name]:
                raise InputError(f"files/{name} is not what a new audit gives")
    if options.kernel and (data := plugin.export(unit, attempt.candidate, standing.evidence)):
        checked.exported = True
        _second_kernel(options.kernel, data)
