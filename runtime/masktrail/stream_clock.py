"""A tracker's own time, which goes on where a restarted source counts from a new start."""

import math
from numbers import Real

from masktrail.errors import InputError
from masktrail.frame import Frame
from masktrail.record import Record


class StreamClock:
    def __init__(self, frame_rate: float) -> None:
        self._step = 1 / frame_rate
        self.started = False
        self.next_index = 0
        self.time = 0.0
        self._given: float | None = None  # the source's time; None before its first frame
        self._lead = 0.0  # of our time over the source's
        self._utc: float | None = None

    @property
    def next_time(self) -> float:
        """For a frame that comes without one."""
        return 0.0 if self._given is None else self._given + self._step

    def as_given(self, time: float) -> float:
        return time - self._lead

    def advance(self, frame: Frame) -> None:
        """Check the frame's time, and only then count it."""
        if not isinstance(frame.time, Real) or not math.isfinite(frame.time):
            raise InputError(f"time must be a finite number of seconds, got {frame.time!r}")
        given = float(frame.time)
        if self._given is not None and given < self._given:
            raise InputError(f"time ran backwards, from {self._given} s to {given} s")
        if self.started and self._given is None:
            # A camera's world went on during the break; the next file of a series follows at once.
            pause = frame.utc - self._utc if frame.utc and self._utc else 0.0
            self._lead = self.time + max(pause, self._step) - given
        self.started, self.next_index = True, frame.index + 1
        self.time, self._given, self._utc = given + self._lead, given, frame.utc

    def dump(self) -> Record:
        return {
            "started": self.started,
            "next_index": self.next_index,
            "time": self.time,
            "given": self._given,
            "lead": self._lead,
            "utc": self._utc,
        }

    def restore(self, saved: Record, new_start: bool) -> None:
        self.started, self.time, self._utc = saved["started"], saved["time"], saved["utc"]
        if not new_start:
            self.next_index = saved["next_index"]
            self._given, self._lead = saved["given"], saved["lead"]
