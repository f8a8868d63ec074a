"""A person at a real pseudo-terminal."""

import io
import os

import pexpect

from support.hosted_model import KEY


class Terminal:
    def __init__(self, program, *arguments):
        environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        self.child = pexpect.spawn(
            program, [*map(str, arguments)], env=environment, encoding="utf-8", dimensions=(50, 240)
        )
        self.child.logfile_read = self.shown = io.StringIO()
        self.child.timeout = 60

    def sees(self, text):
        self.child.expect_exact(text)

    def answers(self, question, typed=""):
        self.sees(question)
        self.child.send(typed + "\r")
        self.sees("\x1b[?2004l")  # the prompt has let go of the terminal

    def ends(self, status=0):
        self.child.expect(pexpect.EOF)
        self.child.close()
        shown = self.shown.getvalue()
        assert self.child.exitstatus == status and "Traceback" not in shown, shown
        assert KEY not in shown
        return shown
