"""`potluck gate`."""

import json
import shlex
import time
from pathlib import Path
from typing import Annotated
from xml.etree import ElementTree

import typer

from potluck.cli import JsonOption, SandboxOption, say
from potluck.errors import InputError
from potluck.plugins import Plugins
from potluck.sandbox import Sandboxes
from potluck_server.gate import Checked, Options, Report, check_corpus

PROGRESS_SECONDS = 10


def _status(checked: Checked) -> str:
    if not checked.passed:
        return "failed" if checked.failures else "error"
    return "unchanged" if checked.unchanged else "passed"


def _reason(checked: Checked) -> str:
    return "; ".join(checked.failures) or checked.error or ""


def _for_xml(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else "\ufffd" for c in text)


def junit(report: Report) -> bytes:
    statuses = [_status(each) for each in report.units.values()]
    tags = {"failed": "failure", "error": "error", "unchanged": "skipped"}
    suite = ElementTree.Element(
        "testsuite",
        name="potluck gate",
        tests=str(len(statuses)),
        failures=str(statuses.count("failed")),
        errors=str(statuses.count("error")),
        skipped=str(statuses.count("unchanged")),
    )
    for checked, status in zip(report.units.values(), statuses, strict=True):
        plugin = checked.stored.record.unit.plugin if checked.stored else "corpus"
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=plugin,
            name=_for_xml(checked.id),
            time=f"{checked.seconds:.3f}",
        )
        if status in tags:
            ElementTree.SubElement(case, tags[status], message=_for_xml(_reason(checked) or status))
    document: bytes = ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True)
    return document


def run_gate(plugins: Plugins, corpus: Path, options: Options, as_json: bool = False) -> Report:
    """Check a corpus, and tell the operator what was found."""
    shown = time.monotonic()

    def progress(done: int, total: int) -> None:
        nonlocal shown
        if time.monotonic() - shown > PROGRESS_SECONDS:
            shown = time.monotonic()
            say(f"{done} of {total} units checked", error=True)

    report = check_corpus(plugins, corpus, options, progress)
    units = report.units.values()
    for each in units:
        if as_json:
            print(json.dumps({"id": each.id, "status": _status(each), "reason": _reason(each)}))
        elif not each.passed:
            say(f"{_status(each)} {each.id}: {_reason(each)}")
    statuses = [_status(each) for each in units]
    replayed = sum(len(each.replays) for each in units if not each.unchanged)
    counts = [f"{statuses.count(s)} {s}" for s in ("passed", "unchanged", "error") if s in statuses]
    counts.append(f"{statuses.count('failed')} failed")
    say(f"{len(units)} units, {replayed} results replayed: {', '.join(counts)}", error=as_json)
    return report


def gate(
    corpus: Annotated[Path, typer.Argument(metavar="CORPUS", help="A checked-out corpus.")],
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Also admit each unit, and audit each result, again.")
    ] = False,
    since: Annotated[
        str | None,
        typer.Option(metavar="REVISION", help="Check what changed, and refuse edited statements."),
    ] = None,
    allow_edits: Annotated[
        bool, typer.Option("--allow-edits", help="With --since: accept units that you replaced.")
    ] = False,
    kernel: Annotated[
        str,
        typer.Option(
            metavar="COMMAND",
            envvar="POTLUCK_KERNEL",
            help="A second checker, run on each exported result. {} stands for the file.",
        ),
    ] = "",
    junit_file: Annotated[
        Path | None, typer.Option("--junit", dir_okay=False, help="Write JUnit XML here.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, max=256, help="Checks at a time.")] = 2,
    as_json: JsonOption = False,
    sandbox: SandboxOption = None,
) -> None:
    """Re-check a corpus from nothing. Exits 0 only if every unit was seen to pass."""
    try:
        options = Options(rebuild, since, allow_edits, shlex.split(kernel), jobs)
    except ValueError as error:
        raise InputError(f"--kernel: {error}") from None
    if since is not None and not since.strip():
        raise InputError("--since is empty; give a revision, or leave the option out")
    if junit_file:  # an earlier run's report must not outlive a crash of this one
        junit_file.parent.mkdir(parents=True, exist_ok=True)
        junit_file.unlink(missing_ok=True)
    with Sandboxes(sandbox) as sandboxes:
        report = run_gate(Plugins(sandboxes), corpus, options, as_json)
    if junit_file:
        junit_file.write_bytes(junit(report))
    raise typer.Exit(report.exit_code)
