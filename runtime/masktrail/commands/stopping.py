"""Stopping between two frames, so that every output ends on the same whole frame."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class StopRequest:
    signal_number: int = 0  # 0 while nobody has asked


@contextmanager
def stop_requests(stop: Callable[[], None]) -> Iterator[StopRequest]:
    """Call `stop` on Ctrl-C or SIGTERM. A second one interrupts at once."""
    request = StopRequest()

    def note(number: int, _frame: object) -> None:
        if request.signal_number:
            raise KeyboardInterrupt
        request.signal_number = number
        stop()

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
