"""`potluck demo` and `potluck solve`: the daemon and a coordinator, in one process."""

import json
import logging
import math
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from potluck import paths
from potluck.cli import JsonOption, SandboxOption, say
from potluck.embedded import EmbeddedCoordinator, start_coordinator
from potluck.errors import InputError
from potluck.logs import configure_logs
from potluck.plugins import Plugins
from potluck.sandbox import Sandboxes
from potluck.seam import Attempt, Refusal, WorkUnit
from potluck.wire import Receipt, Release, Upload
from potluck_client.coordinator import CoordinatorClient
from potluck_client.daemon import Daemon
from potluck_client.outbox import Outbox
from potluck_client.settings import Settings, load_settings

DEMO_SEARCH_SECONDS = 5


def _volunteer(
    coordinator: EmbeddedCoordinator,
    plugins: Plugins,
    units: Sequence[WorkUnit],
    settings: Settings,
    unit_seconds: float,
) -> Counter[str]:
    """Work until nothing is left, and return the tokens spent on each unit."""
    tokens: Counter[str] = Counter()

    def show(unit_id: str, result: Upload | Release, receipt: Receipt | None) -> None:
        tokens[unit_id] += result.provenance.tokens
        word = (receipt.outcome or receipt.standing) if receipt else "open"
        say(f"[{len(tokens):{len(str(len(units)))}}/{len(units)}] {word:9} {unit_id}", error=True)

    with tempfile.TemporaryDirectory(prefix="potluck-") as folder:
        Daemon(
            settings,
            plugins,
            sorted({unit.plugin for unit in units}),
            CoordinatorClient(coordinator.url, coordinator.invite("local")),
            Outbox(Path(folder, "outbox.db")),
            unit_seconds,
            show,
        ).run(exit_when_idle=True)
    return tokens


def _hand_back(
    coordinator: EmbeddedCoordinator, plugins: Plugins, unit: WorkUnit, out: Path
) -> None:
    def standing(unit_id: str) -> Attempt:
        result = coordinator.result(unit_id)
        assert result, "a closed unit assumes only closed units"
        return result

    for name, text in plugins.get(unit.plugin).hand_back(unit, standing).items():
        (out / name).write_text(text, encoding="utf-8")


def _solve_locally(
    plugins: Plugins,
    loaded: Sequence[WorkUnit | Refusal],
    settings: Settings,
    unit_seconds: float = math.inf,
    out: Path | None = None,
    as_json: bool = False,
) -> tuple[int, int, int]:
    """Return how many units were closed, left open and refused."""
    configure_logs(logging.WARNING)
    units = list(
        {item.id: item for item in reversed(loaded) if isinstance(item, WorkUnit)}.values()
    )
    units.reverse()
    refusals = [item for item in loaded if isinstance(item, Refusal)]
    for refusal in refusals:
        say(f"refused {refusal.source}: {refusal.reason}", error=True)
    if not units:
        return 0, 0, len(refusals)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    (paths.state_dir() / "runs").mkdir(parents=True, exist_ok=True)
    corpus = Path(tempfile.mkdtemp(prefix="corpus-", dir=paths.state_dir() / "runs"))
    outcomes: Counter[str] = Counter()
    with start_coordinator(plugins, corpus) as coordinator:
        for refusal in coordinator.add(item for item in loaded if isinstance(item, WorkUnit)):
            refusals.append(refusal)
            say(f"refused {refusal.source}: {refusal.reason}", error=True)
        tokens = _volunteer(coordinator, plugins, units, settings, unit_seconds)
        for unit in units:
            result = coordinator.result(unit.id)
            status = "open" if result is None else "solved"
            if result and result.verdict.outcome == "disproved":
                status = "disproved"
            outcomes[status] += 1
            if result and out:
                _hand_back(coordinator, plugins, unit, out)
            if as_json:
                say(json.dumps({"id": unit.id, "status": status, "tokens": tokens[unit.id]}))
    say(
        f"{outcomes['solved']} of {len(units)} solved, {outcomes['disproved']} disproved, "
        f"{outcomes['open']} open. The coordinator replayed each result, and committed it to "
        f"the corpus at {corpus}",
        error=as_json,
    )
    return len(units) - outcomes["open"], outcomes["open"], len(refusals)


def demo(
    plugin: Annotated[str, typer.Option(help="Whose examples to solve.")] = "lean",
    sandbox: SandboxOption = None,
    as_json: JsonOption = False,
) -> None:
    """Solve the bundled goals on this machine. No key needed."""
    settings = load_settings(search_seconds=DEMO_SEARCH_SECONDS)
    with Sandboxes(sandbox) as sandboxes:
        plugins = Plugins(sandboxes)
        examples = plugins.get(plugin).examples
        if examples is None:
            raise InputError(f"the plugin {plugin} has no examples")
        loaded = list(plugins.load(examples, plugin))
        closed, _, _ = _solve_locally(plugins, loaded, settings, as_json=as_json)
    raise typer.Exit(0 if closed else 1)


def solve(
    sources: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    plugin: Annotated[str | None, typer.Option(help="[default: the one that reads PATH]")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the solutions to this folder.")] = None,
    seconds: Annotated[float | None, typer.Option(min=0.1, help="The limit for each unit.")] = None,
    sandbox: SandboxOption = None,
    as_json: JsonOption = False,
) -> None:
    """Solve your own files on this machine, with the configured model if there is one."""
    settings = load_settings(search_seconds=seconds)
    with Sandboxes(sandbox) as sandboxes:
        plugins = Plugins(sandboxes)
        loaded = [item for path in sources for item in plugins.load(path, plugin)]
        _, left, refused = _solve_locally(
            plugins, loaded, settings, seconds or math.inf, out, as_json
        )
    raise typer.Exit(2 if refused else 1 if left else 0)
