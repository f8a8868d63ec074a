"""Runs validators on changed code. This runs in a sandbox that is used once."""

import base64
import os
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

OUTPUT_BYTES = 16_000
HIDDEN_FOLDER = ".hidden-tests"


def _lay_out(files: dict[str, str], binaries: dict[str, str]) -> None:
    contents = {path: text.encode() for path, text in files.items()}
    contents |= {path: base64.b64decode(data) for path, data in binaries.items()}
    Path("/tmp/repository").mkdir()
    os.chdir("/tmp/repository")
    for path, data in contents.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(data)


def _run(command: list[str]) -> tuple[int, str]:
    # A pipe would keep this waiting for any process that the command left behind.
    with tempfile.TemporaryFile() as output:
        code = subprocess.call(command, stdout=output, stderr=subprocess.STDOUT)
        output.seek(max(0, output.seek(0, os.SEEK_END) - OUTPUT_BYTES))
        return code, output.read().decode(errors="replace")


def run_validators(
    files: dict[str, str], binaries: dict[str, str], commands: list[list[str]]
) -> list[tuple[int, str]]:
    """Each command's exit code and the end of its output, up to the first that fails."""
    _lay_out(files, binaries)
    results = []
    for command in commands:
        results.append(_run(command))
        if results[-1][0]:
            break
    return results


def run_hidden_tests(
    files: dict[str, str], binaries: dict[str, str], tests: dict[str, str]
) -> tuple[int, int]:
    """How many passed, and how many there are. One that was skipped has not passed."""
    _lay_out(files | {f"{HIDDEN_FOLDER}/{path}": text for path, text in tests.items()}, binaries)
    # The change may include a conftest.py or pytest.ini, which must not choose the tests.
    options = ["-c", os.devnull, "--rootdir=.", f"--confcutdir={HIDDEN_FOLDER}"]
    _run(["python", "-m", "pytest", *options, "--junitxml=/tmp/hidden.xml", HIDDEN_FOLDER])
    cases = list(ElementTree.parse("/tmp/hidden.xml").iter("testcase"))
    unpassed = {"failure", "error", "skipped"}
    return sum(not unpassed & {child.tag for child in case} for case in cases), len(cases)
