"""Structured logs on standard error."""

import logging
import sys
from collections.abc import Sequence

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from potluck.text import printable


def _defuse_text(logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
    return {key: printable(v) if isinstance(v, str) else v for key, v in event.items()}


def configure_logs(
    level: int = logging.INFO, as_json: bool = False, processors: Sequence[Processor] = ()
) -> None:
    """Tracebacks become plain text before `processors` run, and never show local variables."""
    renderer: Processor = (
        structlog.processors.JSONRenderer()
        if as_json
        else structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
        )
    )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="%Y-%m-%d %H:%M:%S", utc=False),
            structlog.processors.format_exc_info,
            *processors,
            _defuse_text,
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
