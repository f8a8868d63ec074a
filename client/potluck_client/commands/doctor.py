"""`potluck doctor`."""

import json
from dataclasses import asdict, replace
from functools import partial

import typer

from potluck.cli import JsonOption, SandboxOption, say
from potluck.errors import InputError, SandboxError
from potluck.logs import configure_logs
from potluck.redaction import redact
from potluck.sandbox import engine
from potluck.sandbox.choose import backends_to_try
from potluck_client import diagnosis
from potluck_client.diagnosis import Finding, Level, examine
from potluck_client.settings import load_settings, settings_file


def doctor(sandbox: SandboxOption = None, as_json: JsonOption = False) -> None:
    """Run a real sandbox, reach the project and the model, and name the fix for what fails.

    It spends nothing, and prints no secret.
    """
    configure_logs()
    backends = backends_to_try(sandbox)
    findings: list[Finding] = []

    def note(finding: Finding) -> None:
        findings.append(finding := replace(finding, text=redact(finding.text)))
        if not as_json:
            text = finding.text.replace("\n", "\n" + " " * 20)
            say(f"{finding.level:8}{finding.check:12}{text}")

    settings = None
    try:
        settings = load_settings()
        engine.preferred_host = settings.docker_host
        source = settings_file() if settings_file().exists() else "defaults and variables"
        note(Finding("settings", Level.OK, str(source)))
    except InputError as error:
        note(Finding("settings", Level.PROBLEM, str(error)))
    note(examine("home", diagnosis.home))
    tried = [examine(name, partial(diagnosis.sandbox, name)) for name in backends]
    has_sandbox = any(finding.level is Level.OK for finding in tried)
    for finding in tried:
        is_spare = has_sandbox and finding.level is Level.PROBLEM
        note(replace(finding, level=Level.NOTE) if is_spare else finding)
    for finding in diagnosis.with_settings(settings) if settings else ():
        note(finding)
    note(examine("daemon", diagnosis.daemon))
    is_well = all(finding.level is not Level.PROBLEM for finding in findings)
    if as_json:
        say(json.dumps({"ok": is_well, "checks": [*map(asdict, findings)]}))
    raise typer.Exit(0 if is_well else 1 if has_sandbox else SandboxError.exit_code)
