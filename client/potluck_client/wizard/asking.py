"""Questions, put to a person at a terminal or else answered by their defaults."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

lazy import questionary
lazy from questionary import Choice

from potluck.cli import say
from potluck.errors import InputError, PotluckError
from potluck.text import printable
from potluck_client.keys import Secret, tidy_secret

PASTED = "what you pasted"
LONG_LIST = 12


def _one_line(text: str) -> str:
    return printable(" ".join(text.splitlines()))


@dataclass(frozen=True)
class Asker:
    """`option` names what to pass instead, where there is no terminal and no default."""

    interactive: bool

    def tell(self, text: str) -> None:
        say(text, error=True)

    def _ask(self, kind: str, question: str, **options: Any) -> Any:
        try:
            return getattr(questionary, kind)(_one_line(question), **options).unsafe_ask()
        except EOFError:
            raise KeyboardInterrupt from None

    def _missing(self, option: str) -> InputError:
        return InputError(f"there is no terminal to ask on; give {option}")

    def confirm(self, question: str, default: bool = True) -> bool:
        if not self.interactive:
            return default
        # With auto_enter, the Enter that people type after `y` would answer the next question.
        return bool(self._ask("confirm", question, default=default, auto_enter=False))

    def choose(
        self, question: str, titles: Mapping[str, str], default: str | None, option: str
    ) -> str:
        if not self.interactive:
            if default is None:
                raise self._missing(option)
            return default
        return str(
            self._ask(
                "select",
                question,
                choices=[Choice(_one_line(it), value) for value, it in titles.items()],
                default=default if default in titles else None,
                use_search_filter=len(titles) > LONG_LIST,
                use_jk_keys=False,
            )
        )

    def text[Answer](
        self, question: str, default: str | None, option: str, parse: Callable[[str], Answer]
    ) -> Answer:
        """Ask until `parse` takes the answer. An empty one means the default."""
        shown = f"{question} [{default}]:" if default else f"{question}:"
        while True:
            typed = str(self._ask("text", shown)).strip() if self.interactive else ""
            if not typed and default is None:
                self.retry_or_raise(self._missing(option), "This needs an answer.")
                continue
            try:
                return parse(typed or default or "")
            except ValueError as error:
                self.retry_or_raise(InputError(f"{option}: {error}"), f"Please {error}.")
            except PotluckError as error:
                self.retry_or_raise(error)

    def secret(self, question: str, option: str) -> Secret | None:
        if not self.interactive:
            raise self._missing(option)
        while typed := str(self._ask("password", f"{question}:")).strip():
            try:
                return tidy_secret(typed, PASTED)
            except InputError as error:
                self.retry_or_raise(error)
        return None

    def retry_or_raise(self, error: PotluckError, instead: str | None = None) -> None:
        """A person can answer again; a script cannot."""
        if not self.interactive:
            raise error
        self.tell(f"  {instead or error}")
