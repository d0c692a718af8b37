"""Counts and recent rates of one source's results."""

import time
from collections import deque
from typing import NamedTuple

import numpy as np

from masktrail.live.channel import Statistics
from masktrail.result import Result
from masktrail.sources.live.feed import FeedStatus

_WINDOW = 5.0  # seconds
_MOST_SAMPLES = 1000


class _Sample(NamedTuple):
    at: float
    latency: float
    keyframe: bool


class Meter:
    """One thread notes, and any may read."""

    def __init__(self) -> None:
        self.frames = self._keyframes = self._ids = 0
        self._samples: deque[_Sample] = deque(maxlen=_MOST_SAMPLES)

    def note(self, result: Result, arrived: float) -> None:
        now = time.monotonic()
        self._samples.append(_Sample(now, now - arrived, result.keyframe))
        self.frames += 1
        self._keyframes += result.keyframe
        self._ids += sum(event.type == "start" for event in result.events)

    def read(self, feed: FeedStatus, detail: float) -> Statistics:
        now = time.monotonic()
        recent = [sample for sample in self._samples.copy() if now - sample.at < _WINDOW]
        counts = self.frames, self._keyframes, self._ids
        if len(recent) < 2:
            return Statistics(feed, *counts, detail=detail)
        # Silence counts once it is longer than the usual gap, so a stopped stream's rate falls.
        span = recent[-1].at - recent[0].at
        span = max(span, now - recent[0].at - span / (len(recent) - 1), 1e-6)
        p50, p95, p99 = np.percentile([sample.latency for sample in recent], [50, 95, 99]).tolist()
        keyframes = sum(sample.keyframe for sample in recent[1:])
        rates = (len(recent) - 1) / span, keyframes / span
        return Statistics(feed, *counts, *rates, (p50, p95, p99), detail)
