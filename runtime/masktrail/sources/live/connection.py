"""One attempt to read a source, in a thread of its own."""

import threading
import time
from collections.abc import Callable

from masktrail.errors import InputError
from masktrail.sources.live.inbox import Inbox, Shot
from masktrail.sources.live.secrets import redact


class LoginError(InputError):
    """The user or the password was refused."""


class Connection:
    """Runs `read`, which returns at the stream's end or raises an InputError that names the cause.

    FFmpeg can't be interrupted from outside. So a connection that hangs is cancelled and left
    behind, and its thread ends when FFmpeg gives up or data comes.
    """

    def __init__(self, read: "Callable[[Connection], None]", inbox: Inbox) -> None:
        self.cancelled = threading.Event()
        self.finished = threading.Event()
        self.problem: str | None = None
        self.login_refused = False
        self.heard_at = self.delivered_at = time.monotonic()
        self.has_delivered = False
        # What `read` has found out about the source:
        self.finite = False  # its end is no outage
        self.paced = False  # it comes faster than it plays, so frames wait for their time
        self._inbox = inbox
        self._time_of_stamp_zero: float | None = None
        self._thread = threading.Thread(
            target=self._run, args=(read,), name="masktrail-read", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def note_packet(self, *, damaged: bool = False) -> None:
        self.heard_at = time.monotonic()
        # A stream that is joined between keyframes can't be decoded at first; that is no damage.
        if damaged and self.has_delivered:
            self._inbox.count_damage()

    def deliver(self, shot: Shot) -> None:
        if self.paced and shot.stamp is not None:
            self._wait_for(shot.stamp)
        if not self.cancelled.is_set():
            self.heard_at = self.delivered_at = time.monotonic()
            self._inbox.put(shot, first=not self.has_delivered, exact=self.paced)
            self.has_delivered = True

    def _wait_for(self, stamp: float) -> None:
        now = time.monotonic()
        if self._time_of_stamp_zero is None:
            self._time_of_stamp_zero = now - stamp
        self.heard_at = self.delivered_at = max(now, self._time_of_stamp_zero + stamp)
        self.cancelled.wait(self.delivered_at - now)

    def _run(self, read: "Callable[[Connection], None]") -> None:
        # Only text leaves this thread: an exception's causes and frames hold the whole URL.
        try:
            read(self)
        except InputError as error:
            self.problem, self.login_refused = str(error), isinstance(error, LoginError)
        except Exception as error:
            self.problem = redact(f"reading failed with {type(error).__name__}: {error}")
        finally:
            self.finished.set()
