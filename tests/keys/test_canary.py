"""A whole run against a provider that echoes the key, and then a search for it everywhere."""

import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from support.hosted_model import KEY, Answer, Say
from support.programs import Potluck, committed_files, wait_for

GOAL = "theorem witness : ∃ n : Nat, n * n = 1522756 ∧ 1000 < n ∧ True := by\n  sorry\n"


def proof(tactic):
    return Say(f"```lean\n{GOAL.replace('sorry', f'{tactic} -- for {KEY}')}```")


def network_of(pid):
    return Path(f"/proc/{pid}/ns/net").readlink()


def sandboxed_processes_and_all_arguments(daemon):
    seen, sandboxed = [], 0
    for process in [daemon, *daemon.children(recursive=True)]:
        with suppress(psutil.Error, OSError):
            seen.append(" ".join(process.cmdline()))
            if network_of(process.pid) != network_of("self"):
                seen.append(str(process.environ()))
                sandboxed += 1
    return sandboxed, "\n".join(seen)


def test_the_key_is_in_no_log_config_process_list_sandbox_upload_or_report(hosted, tmp_path):
    operator, corpus = Potluck(tmp_path / "operator"), tmp_path / "corpus"
    (tmp_path / "witness.lean").write_text(GOAL)
    echo = {"error": {"message": f"Consumer 'api_key:{KEY}' is having a bad day"}}
    hosted.will(Answer(503, echo), Say(breaks="error", error=KEY), proof("no_such_tactic"))
    glimpses = []

    def last_reply(request):
        glimpses.append(sandboxed_processes_and_all_arguments(psutil.Process(daemon.pid)))
        return proof("exact ⟨1234, by decide⟩")

    hosted.behave = last_reply
    with operator.serving("--corpus", corpus) as url:
        operator("server", "add", tmp_path / "witness.lean")
        volunteer = operator.volunteer("volunteer", url)
        token = volunteer.variables["POTLUCK_TOKEN"]
        volunteer.variables |= hosted.variables() | {
            "POTLUCK_SANDBOX": "bubblewrap",
            "POTLUCK_SEARCH_SECONDS": "0",
            "POTLUCK_PACE": "false",
        }
        runs = [volunteer("setup", "--yes", "--no-sandbox-check", "--no-service")]
        daemon = volunteer.start("run", "--max-units", 1)
        try:
            log = "".join(daemon.communicate(timeout=120))
        finally:
            daemon.kill()
        wait_for(lambda: any("evidence" in name for name in committed_files(corpus)))
        hosted.key = "another, so that ours is refused and echoed"
        commands = ["doctor"], ["status"], ["spend", "--json"], ["service", "install", "--print"]
        runs += [volunteer(*command, expect=None) for command in commands]

    history = subprocess.check_output(["git", "-C", corpus, "log", "-p"], errors="replace")
    ((sandboxed, processes),) = glimpses
    assert "[redacted]" in log and "-- for [redacted]" in history and sandboxed
    assert "[redacted]" in runs[1].stdout + runs[1].stderr, "doctor must have met the echo"
    for text in (log, history, processes, *(run.stdout + run.stderr for run in runs)):
        assert KEY not in text and token not in text
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    holders = [path for path in files if KEY.encode() in path.read_bytes()]
    assert [path.relative_to(tmp_path) for path in holders] == [Path("volunteer/secrets.json")]
