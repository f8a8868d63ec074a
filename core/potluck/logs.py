"""Structured logs on standard error, with every loaded secret masked."""

import logging
import sys
import threading
import traceback
from collections.abc import Sequence
from types import TracebackType

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from potluck.redaction import redact
from potluck.text import printable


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
    renderer = (
        structlog.processors.JSONRenderer()
        if as_json
        else structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
        )
    )

    def render(logger: WrappedLogger, method: str, event: EventDict) -> str:
        # The finished line is masked, so a secret inside any kind of value is caught.
        return redact(str(renderer(logger, method, event)))

    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="%Y-%m-%d %H:%M:%S", utc=False),
            structlog.processors.format_exc_info,
            *processors,
            _defuse_text,
            render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
    if logging.lastResort:
        logging.lastResort.setFormatter(_RedactingFormatter())
    sys.excepthook = _report_crash
    threading.excepthook = lambda it: _report_crash(it.exc_type, it.exc_value, it.exc_traceback)
