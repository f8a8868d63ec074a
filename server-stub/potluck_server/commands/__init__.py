"""`potluck server`."""

from potluck.cli import command_group
from potluck_server.commands import (
    admitting,
    corpus,
    patching,
    project,
    serving,
    signing,
    units,
    volunteers,
)

app = command_group("Run a coordinator, and manage its units and volunteers.")

for command in (
    serving.run,
    serving.worker,
    admitting.add,
    admitting.sync,
    patching.patch,
    units.units,
    units.show,
    units.attempts,
    units.prioritise,
    units.withdraw,
    units.resume,
    units.approve,
    units.reject,
    volunteers.invite,
    volunteers.volunteers,
    volunteers.trust,
    volunteers.revoke,
    project.status,
    project.settings,
    signing.key,
    corpus.pin,
    corpus.rebuild,
):
    app.command()(command)
