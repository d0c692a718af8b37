"""What the user sees. All of it goes to standard error, which leaves standard output for data."""

import logging
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def with_progress(frames: Iterable[Item], name: str, total: int | None) -> Iterator[Item]:
    """Show a bar, on a terminal only."""
    with tqdm(
        frames, name, total, leave=False, unit="frame", disable=None, dynamic_ncols=True
    ) as bar:
        yield from bar


def show_log_messages() -> None:
    for package in ("masktrail", "masktrail_export"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.handlers = [_ConsoleHandler()]


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())
