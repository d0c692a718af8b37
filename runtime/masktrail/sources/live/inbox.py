"""Where a reading thread leaves its newest frame, and how the feed is doing."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

from masktrail.arrays import Image
from masktrail.detections import Detections
from masktrail.errors import InputError
from masktrail.frame import Frame
from masktrail.sources.live.clock import LiveClock
from masktrail.sources.live.feed import FeedState, FeedStatus

logger = logging.getLogger(__name__)

RATE_WINDOW = 30  # frames


@dataclass(frozen=True)
class Shot:
    """A frame whose image is made only if somebody takes it."""

    stamp: float | None  # seconds on the sender's clock
    develop: Callable[[], Image | None]
    detections: Detections | None = None
    pixel_aspect: float = 1.0


class Inbox:
    """Holds one frame. It logs each change of state, and each problem once in an outage."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._changed = threading.Condition()
        self._developing = threading.Lock()  # a stream's shots share one converter
        self._status = FeedStatus()
        self._newest: tuple[Frame, Shot] | None = None
        self._refusal: str | None = None
        self._clock = LiveClock()
        self._times: deque[float] = deque(maxlen=RATE_WINDOW)
        self._logged: set[str] = set()

    @property
    def status(self) -> FeedStatus:
        with self._changed:
            if self._status.state == "ended" and self._newest:
                return replace(self._status, state="live")  # so that no caller misses the last
            return self._status

    def take(self, timeout: float) -> Frame | None:
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._status.state == "ended", timeout)
            if self._refusal:
                raise InputError(self._refusal)
            newest, self._newest = self._newest, None
        if newest is None:
            return None
        frame, shot = newest
        with self._developing:
            image = shot.develop()
        if image is None and shot.detections is None:
            self.count_damage()
            return None
        return replace(frame, image=image, pixel_aspect=shot.pixel_aspect)

    def put(self, shot: Shot, *, first: bool, exact: bool) -> None:
        """`first` of its connection; with an `exact` stamp if it comes from a file."""
        arrived, utc = time.monotonic(), time.time()
        with self._changed:
            before = self._status
            if before.state == "ended":
                return
            if first:
                self._clock.restart()
            if before.state != "live":
                self._times.clear()
                self._logged.clear()
            self._times.append(self._clock.time_of(shot.stamp, arrived, exact=exact))
            span = self._times[-1] - self._times[0]
            self._status = replace(
                before,
                state="live",
                problem=None,
                frame_rate=(len(self._times) - 1) / span if span else before.frame_rate,
                received=before.received + 1,
                dropped=before.dropped + (self._newest is not None),
                reconnects=before.reconnects + (before.state == "reconnecting"),
            )
            frame = Frame(before.received, self._times[-1], None, shot.detections, utc, arrived)
            self._newest = frame, shot
            self._changed.notify_all()
        if before.state != "live":
            logger.info("%s: live%s", self._name, " again" if before.received else "")

    def count_damage(self) -> None:
        with self._changed:
            self._status = replace(self._status, damaged=self._status.damaged + 1)

    def report(self, state: FeedState, problem: str) -> None:
        message = f"{self._name}: {state}: {problem}"
        with self._changed:
            if self._status.state == "ended":
                return
            self._status = replace(self._status, state=state, problem=problem)
            is_news = message not in self._logged
            self._logged.add(message)
            self._changed.notify_all()
        if is_news:
            logger.warning("%s", message)

    def end(self, *, refusal: str | None = None, discard: bool = False) -> None:
        """No more frames will come. `take` raises the refusal, if there is one."""
        with self._changed:
            if self._status.state != "ended":
                self._status = replace(self._status, state="ended", problem=refusal)
                self._refusal = refusal
            if discard:
                self._newest = None
            self._changed.notify_all()
