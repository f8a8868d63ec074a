"""Checking the sandbox, and offering the service."""

import os
from pathlib import Path

from potluck.plugins import Plugins
from potluck.sandbox import Sandboxes, engine
from potluck.sandbox.choose import SMALLEST_IMAGE
from potluck.wire import Project
from potluck_client import container
from potluck_client.commands import service
from potluck_client.service.scope import Scope
from potluck_client.settings import Settings
from potluck_client.wizard.asking import Asker


def check_sandbox(
    ask: Asker, settings: Settings, backend: str | None, project: Project | None
) -> None:
    ask.tell("Checking the sandbox. The first time, this downloads and builds its image.")
    engine.preferred_host = settings.docker_host
    with Sandboxes(backend) as sandboxes:
        installed = {plugin.name: plugin.image for plugin in Plugins(sandboxes).working()}
        wanted = project.plugins if project else ()
        if missing := [name for name in wanted if name not in installed]:
            ask.tell(
                f"These plugins are not installed, so their work is left: {', '.join(missing)}"
            )
        sandboxes.backend(next((installed[it] for it in wanted if it in installed), SMALLEST_IMAGE))
    ask.tell("The sandbox works.")


def offer_service(ask: Asker, wanted: bool | None) -> bool:
    """Returns whether it was installed."""
    installed = [it for it in map(Scope, (True, False)) if it.unit.exists()]
    if wanted is None and installed:
        ask.tell(
            "The service keeps copies of your secrets, which `potluck service install` renews."
        )
    if wanted is None:
        is_possible = Path("/run/systemd/system").is_dir() and not container.inside()
        question = "Renew them now?" if installed else "Run Potluck now and at every boot?"
        wanted = is_possible and ask.interactive and ask.confirm(question)
    if wanted:
        service.install(user=installed[0].is_user if installed else os.geteuid() != 0)
    return wanted
