"""One JSON object a line on standard error, from Lacuna and its libraries alike."""

import logging
import os

import structlog


def configure() -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        lambda _logger, _level, event: {**event, "pid": os.getpid()},
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,  # a traceback without locals, which could hold a key
    ]
    structlog.configure(
        [*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    renderer = structlog.processors.JSONRenderer()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=shared))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for chatty in ("alembic", "celery.app.trace", "celery.worker.strategy", "httpx", "httpx2"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
