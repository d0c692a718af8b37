"""Stopping between two frames, so that every output ends on the same whole frame."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class StopRequest:
    signal_number: int = 0  # 0 while nobody has asked


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Note Ctrl-C or SIGTERM instead of acting on it. A second one interrupts at once."""
    request = StopRequest()

    def note(number: int, _frame: object) -> None:
        if request.signal_number:
            raise KeyboardInterrupt
        request.signal_number = number

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
