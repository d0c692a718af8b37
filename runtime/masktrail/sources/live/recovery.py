"""A feed that watches its connection and replaces it when it fails."""

import atexit
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakSet

from masktrail.frame import Frame
from masktrail.sources.live.connection import Connection
from masktrail.sources.live.feed import FeedStatus
from masktrail.sources.live.inbox import Inbox
from masktrail.sources.live.settings import FeedSettings

WATCH_INTERVAL = 0.1
LONGEST_WAIT_FOR_KEYFRAME = 60.0
MOST_HANGING_CONNECTIONS = 4
WAIT_AT_EXIT = 0.2
IDLE_AFTER = 1.0  # a connection that has been silent for this long is waiting, not decoding


@dataclass(frozen=True)
class Backoff:
    delays: tuple[float, ...]  # seconds; the last one repeats

    def delay(self, failures: int) -> float:
        return self.delays[min(failures, len(self.delays) - 1)]


AFTER_OUTAGE = Backoff((0.02, 0.1, 0.2, 0.3, 0.4))
# Cameras lock an account after a few wrong passwords in a short time.
AFTER_REFUSED_LOGIN = Backoff((15, 60, 300, 900))


@dataclass(frozen=True)
class Reader:
    shown: str  # the source as messages name it
    read: Callable[[Connection], None]
    reopens: bool = True  # False for a pipe, which is waited for however long it is silent
    waits_for_taker: bool = False  # start at the first `take`, so that a file loses no start


class RecoveringFeed:
    def __init__(self, reader: Reader, settings: FeedSettings, *, name: str, patient: bool) -> None:
        self._reader, self._settings, self._patient = reader, settings, patient
        self._inbox = Inbox(name)
        self._wanted, self._closed = threading.Event(), threading.Event()
        self._connections: list[Connection] = []  # the current one, and those that hang
        _feeds.add(self)
        threading.Thread(target=self._keep_connected, name="masktrail-watch", daemon=True).start()

    @property
    def status(self) -> FeedStatus:
        return self._inbox.status

    def take(self, timeout: float) -> Frame | None:
        self._wanted.set()
        return self._inbox.take(timeout)

    def close(self) -> None:
        self._closed.set()
        self._wanted.set()
        self._inbox.end(discard=True)
        for connection in self._connections:
            connection.cancelled.set()

    def wait_until_idle(self, deadline: float) -> None:
        for connection in self._connections:
            if time.monotonic() - connection.heard_at < IDLE_AFTER:
                connection.finished.wait(deadline - time.monotonic())

    def _keep_connected(self) -> None:
        if self._reader.waits_for_taker:
            self._wanted.wait()
        failures = refusals = 0
        while connection := self._connect():
            problem = self._watch(connection)
            if connection.has_delivered:
                failures = refusals = 0
            if not self._goes_on_after(connection, problem):
                break
            if connection.login_refused:
                self._closed.wait(AFTER_REFUSED_LOGIN.delay(refusals))
                refusals += 1
            else:
                self._closed.wait(AFTER_OUTAGE.delay(failures))
                failures += 1

    def _connect(self) -> Connection | None:
        """None once the feed is closed."""
        while not self._closed.is_set():
            hanging = [old for old in self._connections if not old.finished.is_set()]
            if len(hanging) < MOST_HANGING_CONNECTIONS:
                connection = Connection(self._reader.read, self._inbox)
                self._connections = [*hanging, connection]
                connection.start()
                return connection
            self._closed.wait(WATCH_INTERVAL)
        return None

    def _watch(self, connection: Connection) -> str | None:
        """Wait until the connection ends or has to be given up, and return its problem."""
        settings, shown = self._settings, self._reader.shown
        problem = None
        while not (problem or self._closed.is_set()):
            if connection.finished.wait(WATCH_INTERVAL):
                return connection.problem
            now = time.monotonic()
            without_frame, without_data = now - connection.delivered_at, now - connection.heard_at
            if connection.has_delivered and without_frame > settings.frozen_after:
                self._inbox.report("frozen", f"no frame for {settings.frozen_after:g} s")
            if not self._reader.reopens:
                continue
            if without_data > settings.longest_silence:
                problem = f"{shown} timed out: no video for {settings.longest_silence:g} s"
            elif without_frame > max(LONGEST_WAIT_FOR_KEYFRAME, settings.longest_silence):
                problem = f"{shown} sends no frame that can be decoded"
        connection.cancelled.set()
        return problem

    def _goes_on_after(self, connection: Connection, problem: str | None) -> bool:
        """Report how the connection ended, and decide whether to make another."""
        reader, has_worked = self._reader, self.status.received > 0
        is_over = not reader.reopens or (connection.finite and connection.has_delivered)
        if is_over and connection.has_delivered and not problem:
            if self._settings.loop and reader.reopens:
                return True
            self._inbox.end()
            return False
        if not problem:
            how = "the stream" if connection.has_delivered else "before a frame could be decoded"
            problem = f"{reader.shown} ended {how}"
        if not has_worked and not self._patient:
            self._inbox.end(refusal=problem)
            return False
        if is_over:
            self._inbox.report("ended", problem)
            return False
        self._inbox.report("reconnecting" if has_worked else "connecting", problem)
        return True


_feeds: WeakSet[RecoveringFeed] = WeakSet()


@atexit.register
def _close_all() -> None:
    """A thread that decodes while Python shuts down can crash it; one that waits is harmless."""
    feeds, deadline = list(_feeds), time.monotonic() + WAIT_AT_EXIT
    for feed in feeds:
        feed.close()
    for feed in feeds:
        feed.wait_until_idle(deadline)
