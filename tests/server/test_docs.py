import re

import httpx
import pytest

from potluck.wire import API
from potluck_server.commands import app
from potluck_server.policy import Policy
from potluck_server.stored import UnitState
from support.environment import ROOT


def test_the_manual_has_every_command_state_and_setting_with_its_default():
    manual = (ROOT / "docs/operating.md").read_text()
    for name in (command.callback.__name__ for command in app.registered_commands):
        assert re.search(rf"(server |`){name}\b", manual), name
    assert [state for state in UnitState if f"`{state}`" not in manual] == []
    for name, value in Policy().model_dump().items():
        (default,) = re.findall(rf"^\| [^|]*`{name}`[^|]* \|([^|]*)\|[^|]*\|$", manual, re.M)
        assert default.strip(" `").lower() == str(value).lower(), name


@pytest.mark.parametrize("address", ["sqlite"], indirect=True)
def test_the_protocol_page_has_every_request(engine):
    with engine.serving(slots=0) as url:
        paths = httpx.get(f"{url}/openapi.json").json()["paths"]
    page = (ROOT / "docs/protocol.md").read_text()
    listed = {(verb.lower(), API + path) for verb, path in re.findall(r"`(GET|POST) (\S+)`", page)}
    assert listed == {(verb, path) for path, verbs in paths.items() for verb in verbs}
