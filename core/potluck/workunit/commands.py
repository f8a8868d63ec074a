"""`potluck workunit`."""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path, PurePosixPath
from typing import Annotated

import typer

from potluck.cli import JsonOption, command_group, say
from potluck.errors import InputError
from potluck.workunit import canonical, envelopes, report
from potluck.workunit.benchmark import FORMAL, Arm, Benchmark, Strategy
from potluck.workunit.canonical import format_json, read_json
from potluck.workunit.contract import LegacyContract, WorkContract, escapes, read_contract
from potluck.workunit.problems import BenchmarkError, DocumentError, Problem
from potluck.workunit.shapes import Shape, json_schema, parse
from potluck.workunit.validation import arm_problems, check_benchmark
lazy from potluck.workunit import observations, records

app = command_group("Validate, exchange and benchmark WorkUnit v0.2 documents. Nothing is run.")

SCHEMAS: dict[str, type[Shape]] = {
    "work-unit-v0.2": WorkContract,
    "work-unit-v0.1": LegacyContract,
    "decomposition-benchmark-v0.1": Benchmark,
}

File = Annotated[Path, typer.Argument(metavar="FILE")]
Output = Annotated[Path | None, typer.Option(help="Write here, and not to standard output.")]
Strict = Annotated[bool, typer.Option("--strict", help="Refuse what is otherwise a warning.")]
Root = Annotated[Path, typer.Option(help="The folder that formal_work_unit_path starts from.")]


class Format(StrEnum):
    JSON = "json"
    TABLE = "table"
    MERMAID = "mermaid"


def _write(text: str, output: Path | None = None) -> None:
    if output is None:
        say(text.removesuffix("\n"))
        return
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None


def _warn(warnings: Iterable[Problem]) -> None:
    for warning in warnings:
        say(f"warning: {warning}", error=True)


@app.command()
def validate(file: File, strict: Strict = False, as_json: JsonOption = False) -> None:
    """Check a unit, bare or in an envelope, and list every problem."""
    document = read_json(file)
    if isinstance(document, dict) and "arms" in document:
        raise InputError(f"{file} is a benchmark: check it with `potluck workunit benchmark`")
    document = envelopes.unwrap(document) if envelopes.is_envelope(document) else document
    contract = read_contract(document)
    warnings = list(contract.warnings())
    if strict and warnings:
        raise DocumentError(warnings)
    _warn(warnings)
    found = {
        "id": contract.id,
        "schema_version": contract.schema_version,
        "digest": canonical.digest(document),
    }
    line = "{id} is a valid WorkUnit v{schema_version}, with digest {digest}".format(**found)
    _write(format_json(found, pretty=False) if as_json else line)


@app.command()
def digest(file: File) -> None:
    """Print the canonical digest of a JSON document."""
    _write(canonical.digest(read_json(file)))


@app.command()
def wrap(
    file: File, protocol: Annotated[envelopes.Protocol, typer.Option()], output: Output = None
) -> None:
    """Put a unit in an A2A message or an MCP tool call."""
    _write(format_json(envelopes.wrap(read_json(file), protocol), pretty=True), output)


@app.command()
def unwrap(file: File, output: Output = None) -> None:
    """Take the unit out of an envelope, refusing one that was altered."""
    _write(format_json(envelopes.unwrap(read_json(file)), pretty=True), output)


@app.command()
def schema(
    name: Annotated[str, typer.Argument(help=" | ".join(SCHEMAS))] = "work-unit-v0.2",
    output: Output = None,
) -> None:
    """Print a JSON Schema."""
    if name not in SCHEMAS:
        raise InputError(f"no schema is named {name!r}; there are: {', '.join(SCHEMAS)}")
    _write(format_json(json_schema(SCHEMAS[name]), pretty=True), output)


@app.command()
def benchmark(
    file: File,
    root: Root = Path(),
    form: Annotated[Format, typer.Option("--format")] = Format.JSON,
    pretty: Annotated[bool, typer.Option("--pretty", help="Indent the JSON.")] = False,
    strict: Strict = False,
    output: Output = None,
) -> None:
    """Validate a decomposition benchmark, and report on its five arms."""
    checked = check_benchmark(read_json(file), root, strict)
    _warn(checked.warnings)
    if form is Format.JSON:
        _write(format_json(report.report(checked), pretty), output)
    else:
        _write((report.table if form is Format.TABLE else report.mermaid)(checked), output)


@app.command()
def observe(
    corpus: Annotated[Path, typer.Argument(metavar="CORPUS")],
    figures: Annotated[
        Path | None, typer.Option(help='JSON: what was not measured, by unit id or "*" for all.')
    ] = None,
    real_model: Annotated[
        list[str] | None, typer.Option(help="A model that you know was no stand-in. Repeatable.")
    ] = None,
    prefix: Annotated[str, typer.Option(help="Only the units whose ids start with this.")] = "",
    strategy: Annotated[Strategy, typer.Option(help="The arm that these runs are.")] = FORMAL,
    into: Annotated[
        Path | None, typer.Option(help="Print this benchmark, with that arm replaced.")
    ] = None,
    root: Root = Path(),
    contracts: Annotated[
        str, typer.Option(help="Write the contracts to this folder under the root.")
    ] = "contracts",
    output: Output = None,
) -> None:
    """Turn a corpus's records of runs into a benchmark arm."""
    if escapes(contracts):
        raise InputError(f"--contracts must stay under the root, and {contracts} does not")
    histories = records.read_histories(corpus, prefix)
    supplied = read_json(figures) if figures else {}
    observed = observations.observe(
        histories, supplied, real_model or (), strategy, PurePosixPath(contracts)
    )
    document = observations.merged(read_json(into), observed) if into else observed
    (root / contracts).mkdir(parents=True, exist_ok=True)
    for history, unit in zip(histories, observed["arm"]["units"], strict=True):
        file = root / unit["formal_work_unit_path"]
        if not file.exists():
            _write(format_json(history.document, pretty=True), file)
        elif canonical.digest(read_json(file)) != canonical.digest(history.document):
            raise InputError(f"{file} holds another contract; choose a folder with --contracts")
    if into:
        _warn(check_benchmark(document, root).warnings)
    elif problems := list(
        arm_problems(parse(Arm, observed["arm"], BenchmarkError), root.resolve(), [])
    ):
        raise BenchmarkError(problems)
    for worker in observed["workers"]:
        if worker["worker_type"] == "synthetic":
            say(f"labelled synthetic, since no --real-model covers {worker['id']}", error=True)
    _write(format_json(document, pretty=True), output)
