"""Structured logs on standard error, with every loaded secret masked."""

import logging
import os
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from types import TracebackType

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from potluck.redaction import redact
from potluck.text import printable

SYSLOG_PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "critical": 2}


class _StandardError:
    """A full disk or a closed pipe loses the line, and never the work that it is about."""

    def _write(self, text: str) -> None:
        with suppress(OSError, ValueError):
            sys.stderr.write(text)
            sys.stderr.flush()

    debug = info = warning = error = exception = critical = _write


def _is_journal() -> bool:
    """The variable is inherited by programs whose output goes elsewhere, so it names the stream."""
    with suppress(OSError, ValueError):
        stream = os.fstat(sys.stderr.fileno())
        return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return False


def _defuse_text(logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
    return {key: printable(v) if isinstance(v, str) else v for key, v in event.items()}


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(redact(super().format(record)))


def _report_crash(
    kind: type[BaseException], error: BaseException | None, trace: TracebackType | None
) -> None:
    if kind is not SystemExit:
        text = "".join(traceback.format_exception(kind, error, trace))
        sys.stderr.write(printable(redact(text)))


def configure_logs(
    level: int = logging.INFO, as_json: bool = False, processors: Sequence[Processor] = ()
) -> None:
    """Mask secrets in our logs, in libraries' logs and in the traceback of a crash.

    Tracebacks become plain text before `processors` run, and never show local variables.
    """
    journal = _is_journal()
    stamp = structlog.processors.TimeStamper(fmt="%Y-%m-%d %H:%M:%S", utc=False)
    renderer = (
        structlog.processors.JSONRenderer()
        if as_json
        else structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
        )
    )

    def render(logger: WrappedLogger, method: str, event: EventDict) -> str:
        # The finished line is masked, so a secret inside any kind of value is caught.
        text = redact(str(renderer(logger, method, event)))
        prefix = f"<{SYSLOG_PRIORITIES.get(method, 3)}>" if journal else ""
        return "".join(f"{prefix}{line}\n" for line in text.split("\n"))

    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            *([] if journal else [stamp]),
            structlog.processors.format_exc_info,
            *processors,
            _defuse_text,
            render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _StandardError(),
    )
    if logging.lastResort:
        logging.lastResort.setFormatter(_RedactingFormatter())
    sys.excepthook = _report_crash
    threading.excepthook = lambda it: _report_crash(it.exc_type, it.exc_value, it.exc_traceback)
