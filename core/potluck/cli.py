"""The `potluck` command. Subcommands are entry points, imported only when they run."""

import io
import os
import sys
from enum import StrEnum
from importlib.metadata import entry_points
from typing import Annotated, Any

import typer
import typer.core
import typer.main

from potluck import __version__
from potluck.errors import InfrastructureError, PotluckError
from potluck.text import printable

# Here, and not in each command's docstring, so that `--help` imports none of them.
SUMMARIES = {
    "demo": "Solve the bundled goals on this machine. No key needed.",
    "solve": "Solve your own files on this machine.",
    "check": "Verify a Lean solution against its goal.",
    "replay": "Re-check Lean evidence, as a coordinator does.",
    "setup": "Join a project, and set a key and spending caps.",
    "doctor": "Find what is wrong, and name each fix.",
    "run": "Volunteer: lease units, solve them and upload the results.",
    "status": "Show what the daemon is doing, or why it is idle.",
    "spend": "Show what the model has cost.",
    "pause": "Stop working until `resume`.",
    "resume": "Work again after `pause` or `drain`.",
    "drain": "Finish the units in hand, and take no more.",
    "service": "Run the daemon under systemd.",
    "server": "Run a coordinator, and manage its units and volunteers.",
    "gate": "Re-check a corpus from nothing.",
    "image": "Build and check the pinned sandbox images.",
    "plugin": "List plugins, or start a new one.",
    "workunit": "Validate, exchange and benchmark WorkUnit v0.2 documents.",
}


class Backend(StrEnum):
    AUTO = "auto"
    DOCKER = "docker"
    BUBBLEWRAP = "bubblewrap"


SandboxOption = Annotated[
    Backend | None,
    typer.Option("--sandbox", help="The sandbox back end. [default: POTLUCK_SANDBOX, or auto]"),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def command_group(help: str) -> typer.Typer:
    return typer.Typer(help=help, no_args_is_help=True, add_completion=False, rich_markup_mode=None)


def say(text: str, *, error: bool = False) -> None:
    """Print text that may quote a stranger."""
    print(printable(text), file=sys.stderr if error else sys.stdout, flush=True)


class _InstalledCommands(typer.core.TyperGroup):
    def __init__(self, **given: Any) -> None:
        super().__init__(**given)
        self._installed = entry_points(group="potluck.commands")
        names = [name for name in SUMMARIES if name in self._installed.names]
        # Names and summaries alone, which is all that help, completion and a typo need.
        self.commands = {
            name: typer.core.TyperCommand(name, help=SUMMARIES.get(name, ""))
            for name in (*names, *sorted(self._installed.names - {*names}))
        }

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if sys.platform != "linux" and cmd_name != "workunit":
            raise InfrastructureError(
                "sandboxes need Linux; on macOS and Windows, run Potluck with `docker run`"
            )
        for entry in self._installed.select(name=cmd_name):
            target = entry.load()
            if isinstance(target, typer.Typer):
                return typer.main.get_group(target)
            single = typer.Typer(add_completion=False, rich_markup_mode=None)
            single.command(cmd_name)(target)
            return typer.main.get_command(single)
        return None

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, each.help or "") for name, each in self.commands.items()])

    def shell_complete(self, ctx: Any, incomplete: str) -> Any:
        ctx.command = typer.core.TyperGroup(commands={**self.commands}, params=self.params)
        return ctx.command.shell_complete(ctx, incomplete)


app = typer.Typer(
    cls=_InstalledCommands,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"potluck {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
    sandbox: SandboxOption = None,
) -> None:
    """Volunteer computing for work that a model attempts and a machine can check."""
    if sandbox:
        os.environ["POTLUCK_SANDBOX"] = sandbox


def _run(arguments: list[str]) -> None:
    # Typer loads pydantic to parse any option, which would double the time of a polled `status`.
    if arguments in (["status"], ["status", "--json"]) and sys.platform == "linux":
        (status,) = entry_points(group="potluck.commands", name="status")
        status.load()(as_json="--json" in arguments)
    else:
        app(arguments, prog_name="potluck")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Lean's symbols are not in every locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(sys.argv[1:])
    except typer.Exit as ending:
        sys.exit(ending.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except PotluckError as error:
        say(f"potluck: {error}", error=True)
        sys.exit(error.exit_code)
    except OSError as error:
        say(f"potluck: {error}", error=True)
        sys.exit(PotluckError.exit_code)
