"""Choosing a project, and joining it."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from potluck.errors import CoordinatorError, ImageError, InputError
from potluck.records import validate
from potluck.text import shorten
from potluck.wire import Account, Project, Signup
from potluck_client import approvals
from potluck_client.coordinator import CoordinatorClient, Unwelcome
from potluck_client.endpoints import host_of, tidy_url
from potluck_client.keys import find_token, require_safe_address, tidy_secret
from potluck_client.system_keyring import KeyringError
from potluck_client.wizard.asking import Asker
from potluck_client.wizard.draft import Draft

NO_PROJECT = "none"
TOKEN_OPTIONS = "POTLUCK_TOKEN or --token-file"


@dataclass(frozen=True)
class Membership:
    url: str
    project: Project
    token: str | None
    """None for someone who is to sign up."""


def _look_at(address: str) -> tuple[str, Project] | None:
    if address.lower() == NO_PROJECT:
        return None
    require_safe_address(url := tidy_url(address))
    return url, CoordinatorClient(url, token="none").project()


def _pick(ask: Asker, draft: Draft) -> tuple[str, Project] | None:
    current = str(draft.values.get("server") or NO_PROJECT)
    if "server" in draft.given:
        ask = Asker(interactive=False)
    question = f"The project's address (`{NO_PROJECT}` to solve only your own files)"
    return ask.text(question, current, "--server", _look_at)


def _welcome(ask: Asker, project: Project, account: Account) -> None:
    ask.tell(f"{project.name} knows you as {account.name}.")


def _working_token(ask: Asker, draft: Draft, url: str, project: Project) -> str | None:
    """Ask until the coordinator takes a token, or the volunteer turns out to be new."""
    token = None
    try:
        token = find_token(draft.partial("server"))
    except KeyringError as error:
        ask.retry_or_raise(error)
    while True:
        if token:
            try:
                _welcome(ask, project, CoordinatorClient(url, token.value).account())
            except Unwelcome:
                refusal = f"{host_of(url)} refuses the token from {token.source}"
                ask.retry_or_raise(InputError(f"{refusal}; ask for a new invitation"))
            else:
                draft.keep("token", url, token)
                return token.value
        if project.open_signup:
            if not ask.confirm("Do you have a token from this project already?", default=False):
                return None
        else:
            ask.tell(f"Joining is by invitation. {project.contact or 'Ask its operator for one.'}")
        token = ask.secret("Paste your token (it stays hidden)", TOKEN_OPTIONS)


def choose_a_project(ask: Asker, draft: Draft) -> Membership | None:
    while picked := _pick(ask, draft):
        url, project = picked
        ask.tell(f"{project.name} has work for: {', '.join(project.plugins) or 'nothing yet'}.")
        ask.tell(f"The licence for your results: {shorten(project.licence, 2000)}")
        if ask.confirm("Join, and contribute under that licence?"):
            draft.answer(server=url)
            return Membership(url, project, _working_token(ask, draft, url, project))
        if "server" in draft.given:
            raise InputError("you did not join, so nothing was changed")
    draft.answer(server=None)
    return None


def sign_up(ask: Asker, draft: Draft, joining: Membership, name: str | None) -> Membership:
    """It comes last, so that someone who gives up half way leaves no account behind."""
    token = tidy_secret(secrets.token_urlsafe(32), "sign-up")

    def register(name: str) -> Account:
        signup = validate(Signup, {"name": name, "token": token.value})
        return CoordinatorClient(joining.url, token.value).sign_up(signup)

    account = None
    if name:
        try:
            account = register(name)
        except CoordinatorError as error:
            ask.retry_or_raise(error)
    question = "Your name, as the project will show it to everyone"
    _welcome(ask, joining.project, account or ask.text(question, None, "--name", register))
    draft.keep("token", joining.url, token)
    return replace(joining, token=token.value)


def approve_images(
    ask: Asker, joined: Membership, known: Sequence[str], new: Sequence[str]
) -> None:
    """With no terminal, only a key that was given is approved."""
    assert joined.token, "sign-up is over"
    try:
        key = approvals.key_to_approve(joined.url, joined.token, [*known, *new])
    except ImageError as error:
        key = None
        ask.tell(f"The project's images cannot be listed: {error}")
    if key and ask.confirm(approvals.QUESTION.format(key=key), default=ask.interactive):
        new = [*new, key]
    elif key:
        ask.tell(f"Note: {approvals.advice(key)}")
    if new:
        approvals.save([*known, *new])
