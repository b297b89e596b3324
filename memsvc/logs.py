"""JSON logs on standard error, free of message text and callers' ids."""

import logging
import sys
import traceback
from pathlib import Path

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger


def configure_logging(level: str) -> None:
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _describe_exception,
    ]
    # Through `logging`, which survives a full disk where a plain write would raise.
    structlog.configure(
        processors=[*processors, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda: logging.getLogger("memsvc"),
    )
    logging.getLogger("memsvc").setLevel(level.upper())
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=structlog.processors.JSONRenderer(), foreign_pre_chain=processors
        )
    )
    # Below WARNING, libraries log URLs and request bodies.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)


def _describe_exception(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    """Keep an exception's type and frames. Its message may quote what a user wrote."""
    info = event.pop("exc_info", None)
    error = sys.exception() if info is True else info[1] if isinstance(info, tuple) else info
    if isinstance(error, BaseException):
        event["error"] = type(error).__name__
        if error.__cause__:
            cause = error.__cause__
            event["cause"] = getattr(cause, "sqlite_errorname", type(cause).__name__)
        event["frames"] = [
            f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno} {frame.name}"
            for frame in traceback.extract_tb(error.__traceback__)
        ]
    return event
